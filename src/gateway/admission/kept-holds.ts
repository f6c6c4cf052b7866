import type { ChargedCost } from "../../core/cost/charge.ts";
import { finalCost } from "../../core/cost/final-cost.ts";
import type { Cost } from "../../core/cost/observed-usage.ts";
import { MONEY } from "../../core/metrics/catalog.ts";
import type { Capacity } from "../../core/scheduler/types.ts";
import { Refusal } from "../../lib/http/refusal.ts";
import { onceMore, tenantObject, upstreamObject } from "../../runtime/objects.ts";
import { metrics, reporter } from "../../runtime/reporter.ts";
import { NO_TRAFFIC } from "../../state/monitor/traffic.ts";
import type { KeptEnding, UpstreamStub } from "../../state/upstream/rpc.ts";
import type { Scope } from "../request/scope.ts";
import { recordBudgets } from "../telemetry/request.ts";
import type { Gateway } from "./gateway.ts";
import type { HoldClaims } from "./hold-id.ts";
import { deniedRefusal } from "./limit-refusal.ts";
import { UNSENT } from "./upstream-gate.ts";

const NOT_HELD = new Refusal(
  "not_found",
  "The hold has been settled, or has expired. Stop the work, and settle the hold to correct an expiry's charge.",
);

/** Calls the object that keeps a hold's place at its upstream, unless there is none, or the policy has dropped it. */
function askUpstream(
  { env, policy }: Gateway,
  { upstream: name }: HoldClaims,
  ask: (stub: UpstreamStub, name: string, capacity: Capacity) => Promise<boolean>,
): Promise<boolean> | undefined {
  const capacity = name === undefined ? undefined : policy.upstreams.get(name)?.capacity;
  if (name === undefined || !capacity) return undefined;
  return onceMore(() => ask(upstreamObject(env, name), name, capacity));
}

/** Extends a hold at each object that keeps it. Returns for how long it now lives. */
export async function renewKept(
  gateway: Gateway,
  claims: HoldClaims,
  askedMs: number,
): Promise<number | Refusal> {
  const terms = { id: claims.id, ttlMs: Math.min(askedMs, claims.endsAtMs - Date.now()) };
  if (terms.ttlMs <= 0) return NOT_HELD;
  // In turn, so that a suspended tenant keeps nothing that others share.
  for (const tenant of claims.tenants) {
    const renewed = await onceMore(() => tenantObject(gateway.env, tenant).renewKept(terms));
    if (renewed !== true) return renewed ? deniedRefusal(renewed) : NOT_HELD;
  }
  const isRenewed = await askUpstream(gateway, claims, (stub, name, capacity) =>
    stub.renewKept(name, terms, capacity),
  );
  return isRenewed === false ? NOT_HELD : terms.ttlMs;
}

/** What became of a hold's work. `unused` work never began. */
export interface WorkEnding {
  readonly result: "served" | "failed" | "unused";
  readonly reported: Cost;
}

/** What a hold's work costs its tenant, and what its upstream learns from it. */
function accountOf(
  { reserve: unreported, startedAtMs }: HoldClaims,
  { result, reported }: WorkEnding,
): KeptEnding & { cost?: ChargedCost } {
  // Taken for a quick success, it would clear the breaker's failures and raise an adaptive limit.
  if (result === "unused") return { closing: UNSENT };
  const hasFailed = result === "failed";
  const final =
    unreported &&
    finalCost({ kind: "flat", unreported }, hasFailed ? "failed" : "working", { reported });
  const cost = final && { ...final, tokens: final.tokens ?? 0 };
  return {
    cost,
    closing: { wasSent: true, used: { tokens: cost?.tokens, spend: cost?.spend }, brokeOff: false },
    outcome: hasFailed
      ? { kind: "failed" }
      : { kind: "served", firstByteMs: Math.max(0, Date.now() - startedAtMs) },
  };
}

/** Ends a hold at each object that keeps it. It is safe to repeat, and returns whether this call counted. */
export async function settleKept(
  gateway: Gateway,
  claims: HoldClaims,
  ending: WorkEnding,
  scope: Scope,
): Promise<boolean> {
  const { id, purchase } = claims;
  const { cost, closing, outcome } = accountOf(claims, ending);
  const atTenants = claims.tenants.map(async (tenant) => {
    const settled = await onceMore(() =>
      tenantObject(gateway.env, tenant).settleKept({ id, cost }),
    );
    recordBudgets(gateway.telemetry, scope, tenant, settled?.budgets);
    return settled !== undefined;
  });
  const atUpstream = askUpstream(gateway, claims, (stub, name, capacity) =>
    stub.settleKept(name, id, { closing, outcome }, capacity),
  );
  const calls = atUpstream ? [...atTenants, atUpstream] : atTenants;
  // A caller that leaves now, or one object that fails, must not stop the other calls.
  scope.waitUntil(Promise.allSettled(calls));
  const [isCounted = false] = await Promise.all(calls);
  if (isCounted && cost && purchase) {
    const { tokens, spend = 0, basis } = cost;
    const [, , plan] = purchase;
    scope.note({ usage: { attempts: [], charged: closing.used, basis, hadBadFigure: false } });
    reporter.addTraffic(claims.payer, plan, { ...NO_TRAFFIC, tokens, spend }, Date.now());
    metrics.add(MONEY.tokens, purchase, tokens);
    metrics.add(MONEY.spend, purchase, spend);
    if (ending.result === "served") metrics.add(MONEY.results, purchase);
  }
  return isCounted;
}
