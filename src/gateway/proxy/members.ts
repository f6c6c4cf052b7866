import type { AttemptRecord } from "../../core/cost/usage-record.ts";
import type { Target } from "../../policy/policy.ts";
import { setbackKey } from "../admission/find-place.ts";
import { declined, mergeLimits } from "../admission/limit-refusal.ts";
import type { StalePlan } from "../admission/limiter.ts";
import {
  admitAtFirst,
  isPinned,
  membersFor,
  placeInPool,
  recordMember,
} from "../admission/pool.ts";
import { maxWaitMsOf } from "../admission/priced.ts";
import type { Operation } from "../routing/operation.ts";
import type { RequestContext } from "./context.ts";
import { isSafeToResend, untried, withRetries, type Tried } from "./retries.ts";
import { discard } from "./send.ts";

/** Sends a request to a member of a pool, and to another for as long as that fails and may be repeated. */
export async function withMembers(
  context: RequestContext,
  operation: Operation,
  pool: readonly Target[],
  earlier: readonly AttemptRecord[],
): Promise<Tried | StalePlan> {
  const { gateway, inbound, scope } = context;
  let members = membersFor(pool, operation);
  const [preferred] = members;

  for (let failed: Tried | undefined; ;) {
    const request = { gateway, operation, scope, members, earlier };
    let admission = await admitAtFirst(request);
    if (admission.kind === "admitted") {
      // A request that is slow to send its body must not keep a member's place meanwhile.
      const unreadable = await inbound.body.keepIfSmall();
      if (unreadable) return untried({ ...declined(unreadable), kind: "final" }, admission);
      admission = await placeInPool(request, admission);
    }
    if (admission.kind !== "admitted")
      return failed ?? (admission.kind === "stale-plan" ? admission : untried(admission));
    discard(failed?.answer);

    const { target } = admission.priced;
    members = isPinned(operation) ? [] : members.filter((it) => it !== target);
    // Another member is a better second try than the one that has just failed.
    const tried = await withRetries(admission, context, members.length === 0);
    const last = { ...tried, limits: mergeLimits(failed?.limits ?? [], tried.limits) };
    if (admission.ownAttempts > 0) recordMember(admission, preferred);
    if (tried.outcome) {
      const hasBreaker = target.upstream.capacity?.breaker !== undefined;
      const key = setbackKey(admission.priced);
      gateway.setbacks.noteOutcome(key, tried.outcome, hasBreaker, Date.now());
    }

    const mayGoOn = tried.kind === "failed" && (maxWaitMsOf(operation, scope) ?? 1) > 0;
    if (!mayGoOn || members.length === 0 || !isSafeToResend(operation, inbound, tried)) return last;
    failed = last;
    ({ attempts: earlier } = await admission.abandon());
  }
}
