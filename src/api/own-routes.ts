import { fromNanos } from "../budget/money.ts";
import type { Exchange } from "../gate/exchange.ts";
import { identifierFor } from "../gate/identifier.ts";
import { limiterUnavailable, limitRefusal } from "../gate/limit-refusal.ts";
import { Refusal } from "../http/refusal.ts";
import { clientAddress } from "../identity/address.ts";
import { tenantIdOf } from "../identity/caller.ts";
import type { Policy } from "../policy/policy.ts";
import type { Env } from "../gate/env.ts";
import type { LimitState } from "../tenant/rpc.ts";

export const OWN_PREFIX = "/_sluice";

export interface OwnRequest {
  readonly exchange: Exchange;
  readonly path: string;
  readonly policy: Policy;
  readonly env: Env;
}

function json(body: unknown): Response {
  return Response.json(body, { headers: { "cache-control": "no-store" } });
}

function showLimit({
  shadow,
  periodMs,
  refillMs,
  fullMs,
  refillFactor,
  ...state
}: LimitState): object {
  const show = state.meter === "spend" ? fromNanos : Number;
  return {
    ...state,
    limit: show(state.limit),
    remaining: show(state.remaining),
    burst: state.burst === undefined ? undefined : show(state.burst),
    mode: shadow ? "shadow" : "enforce",
    period_ms: periodMs,
    refill_ms: refillMs,
    reset_ms: fullMs,
    refill_factor: refillFactor,
  };
}

async function getLimits({ exchange, policy, env }: OwnRequest): Promise<Response | Refusal> {
  const caller = await identifierFor(policy).authenticate(exchange, Date.now());
  if (caller instanceof Refusal) return caller;
  const { tenant, plan, user } = caller;
  Object.assign(exchange, { tenant, user });

  const who = { tenant, plan, user, ip: clientAddress(exchange.headers) };
  const answer = await env.TENANT.getByName(tenant).readLimits(who).catch(limiterUnavailable);
  if (answer instanceof Refusal) return answer;
  if (answer.kind === "refused") return limitRefusal(answer);
  return json({ tenant: tenantIdOf(tenant), plan, limits: answer.limits.map(showLimit) });
}

const GET_ROUTES = new Map<string, (request: OwnRequest) => Response | Promise<Response | Refusal>>(
  [
    [`${OWN_PREFIX}/health`, () => json({ status: "ok" })],
    [`${OWN_PREFIX}/v1/limits`, getLimits],
  ],
);

export async function serveOwnRoute(request: OwnRequest): Promise<Response | Refusal> {
  const isGet = ["GET", "HEAD"].includes(request.exchange.method);
  const handler = isGet ? GET_ROUTES.get(request.path) : undefined;
  return handler?.(request) ?? new Refusal("no_route", "The gateway has no such route of its own.");
}
