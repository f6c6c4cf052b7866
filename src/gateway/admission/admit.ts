import type { AttemptRecord } from "../../core/cost/usage-record.ts";
import type { Descriptor } from "../../core/limits/descriptor.ts";
import { Refusal } from "../../lib/http/refusal.ts";
import type { Target } from "../../policy/policy.ts";
import type { Scope } from "../request/scope.ts";
import type { Operation } from "../routing/operation.ts";
import { Admission } from "./admission.ts";
import { AttemptMetrics } from "./attempt-metrics.ts";
import type { Gateway } from "./gateway.ts";
import { declined, notAdmitted, type NotAdmitted } from "./limit-refusal.ts";
import { STALE_PLAN, type LimitRequest, type StalePlan } from "./limiter.ts";
import { descriptorOf, price, refuseOversizedJob, type Priced } from "./priced.ts";
import { acquireIfOwned, notOwned } from "./provider-state.ts";
import { loadPricesFor } from "./select-price.ts";

/** How an operation is admitted at a member of a pool. */
export interface InPool {
  /** The name under which the tenant's object keeps the pool's sheds, in place of the member's own. */
  readonly lane: string;
  /** The admission at another member, which has paid the `requests`. This one takes over its slots and hold. */
  readonly payer?: Admission;
}

function describeInPool(descriptor: Descriptor, priced: Priced, inPool: InPool): Descriptor {
  const { lane, calls, paidCalls = [] } = descriptor;
  const { payer } = inPool;
  return {
    ...descriptor,
    ...(lane !== undefined && { lane: `${inPool.lane}/${priced.trafficClass?.name ?? ""}` }),
    ...(payer && { paidCalls: [...paidCalls, ...calls], replaces: { holdId: payer.holdId } }),
  };
}

/**
 * The only way in: prices an operation at one target, and charges it to its tenant's limits.
 * `earlier` has the request's attempts at other targets, whose `requests` charge is not made again.
 */
export async function admit(
  gateway: Gateway,
  operation: Operation,
  target: Target,
  scope: Scope,
  earlier: readonly AttemptRecord[] = [],
  inPool?: InPool,
): Promise<Admission | NotAdmitted | StalePlan> {
  const { policy, limiter, telemetry } = gateway;
  const { mode, caller, route } = operation;
  const loading = loadPricesFor(operation);
  if (loading) await loading;
  const priced = price(policy, operation, target);
  if (priced instanceof Refusal)
    return caller && (await limiter.isPlanStale(caller)) ? STALE_PLAN : declined(priced);
  const oversized = mode === "job-submit" && refuseOversizedJob(priced);
  if (oversized) return declined(oversized);

  const gate = gateway.upstreamGate(target.upstream);
  const refillFactor =
    caller && !inPool ? gate.refillFactor(caller.tenant, priced.quote.calls[0]?.model) : 1;
  const descriptor = descriptorOf(priced, scope.id, earlier, refillFactor);
  const request: LimitRequest = {
    kind: "call",
    descriptor: inPool ? describeInPool(descriptor, priced, inPool) : descriptor,
    hasTenant: caller !== undefined,
    admitsOnError: route.admitsOnError,
    isClockStale: operation.isClockStale,
  };
  const answer = await acquireIfOwned(limiter, request, priced, scope);
  if (answer.kind === "stale-plan") return answer;
  const payer = inPool?.payer;
  if (!target.isFallback && earlier.length === 0 && !payer) scope.note({ decidedAtMs: Date.now() });
  if (answer.kind === "unowned") return notOwned(operation, answer.place);
  if (answer.kind !== "granted") {
    if (answer.kind === "shed")
      new AttemptMetrics(telemetry, priced, scope).shedAtOnce(answer.code);
    return notAdmitted(answer, request.descriptor, target.upstream.name);
  }

  const admission = new Admission({
    gateway,
    priced,
    request,
    grant: answer,
    earlier,
    scope,
    payer,
  });
  if (answer.delayMs > 0) await scope.sleep(answer.delayMs);
  return admission;
}
