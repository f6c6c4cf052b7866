import { fromNanos } from "../budget/money.ts";
import { tenantIdOf } from "../identity/caller.ts";
import type { LimitState } from "../tenant/rpc.ts";
import { endpoint, json, type ApiCall } from "./endpoint.ts";

function viewLimit(state: LimitState): object {
  const { name, meter, algorithm, per, when } = state;
  const show = meter === "spend" ? fromNanos : Number;
  return {
    name,
    meter,
    limit: show(state.limit),
    remaining: show(state.remaining),
    algorithm,
    burst: state.burst === undefined ? undefined : show(state.burst),
    per,
    when,
    mode: state.shadow ? "shadow" : "enforce",
    period_ms: state.periodMs,
    refill_ms: state.refillMs,
    reset_ms: state.fullMs,
    refill_factor: state.refillFactor,
  };
}

/** The Jobs object keeps the counts of the `jobs` meter. */
async function withJobCounts(
  { env, principal }: ApiCall<unknown>,
  limits: LimitState[],
): Promise<LimitState[]> {
  const keys = limits.flatMap(({ jobCountKey }) => jobCountKey ?? []);
  if (keys.length === 0) return limits;
  const counts = await env.JOBS.getByName(principal.tenant).countsOf(keys);
  return limits.map((state) => {
    const count = counts[keys.indexOf(state.jobCountKey ?? "")];
    return count === undefined ? state : { ...state, remaining: Math.max(0, state.limit - count) };
  });
}

export const LIMIT_ENDPOINTS = [
  endpoint({
    method: "GET",
    path: "/v1/limits",
    access: "caller",
    async handle(call) {
      const { tenant, plan } = call.principal;
      const limits = await withJobCounts(
        call,
        await call.env.TENANT.getByName(tenant).readLimits(call.principal),
      );
      return json({ tenant: tenantIdOf(tenant), plan, limits: limits.map(viewLimit) });
    },
  }),
];
