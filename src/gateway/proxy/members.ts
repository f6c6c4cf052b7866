import type { AttemptRecord } from "../../core/cost/usage-record.ts";
import type { Target } from "../../policy/policy.ts";
import type { Admission } from "../admission/admission.ts";
import { setbackKey } from "../admission/find-place.ts";
import { declined, mergeLimits } from "../admission/limit-refusal.ts";
import type { StalePlan } from "../admission/limiter.ts";
import {
  admitAtFirst,
  isPinned,
  membersFor,
  moveInPool,
  placeInPool,
  recordMember,
  type Admitted,
  type PoolRequest,
} from "../admission/pool.ts";
import { maxWaitMsOf } from "../admission/priced.ts";
import type { Operation } from "../routing/operation.ts";
import type { RequestContext } from "./context.ts";
import { isSafeToResend, untried, withRetries, type Tried } from "./retries.ts";
import { discard } from "./send.ts";

function noteSetback({ gateway, priced }: Admission, { outcome }: Tried): void {
  const hasBreaker = priced.target.upstream.capacity?.breaker !== undefined;
  if (outcome) gateway.setbacks.noteOutcome(setbackKey(priced), outcome, hasBreaker, Date.now());
}

/** Sends a request to the member that has admitted it, and on to another if that fails and may be repeated. */
async function sendToMember(
  context: RequestContext,
  request: PoolRequest,
  admission: Admission,
  preferred: Target | undefined,
): Promise<Tried> {
  const { operation, scope } = request;
  const members = request.members.filter((it) => it !== admission.priced.target);
  const rest = { ...request, members };
  let moved: Admitted | undefined;
  // Another member is a better second try than the one that has just failed.
  const tried = await withRetries(admission, context, async (failed) => {
    noteSetback(admission, failed);
    const mayMove =
      members.length > 0 &&
      !isPinned(operation) &&
      (maxWaitMsOf(operation, scope) ?? 1) > 0 &&
      isSafeToResend(operation, context.inbound, failed);
    if (mayMove) moved = await moveInPool(rest, admission);
    return moved !== undefined;
  });
  if (admission.ownAttempts > 0) recordMember(admission, preferred);
  if (tried.kind === "final") noteSetback(admission, tried);
  if (moved?.kind !== "admitted") return tried;

  discard(tried.answer);
  const next = await sendToMember(context, rest, moved, preferred);
  return { ...next, limits: mergeLimits(tried.limits, next.limits) };
}

/** Admits a request to a pool, and gets it an answer from one of the members. */
export async function withMembers(
  context: RequestContext,
  operation: Operation,
  pool: readonly Target[],
  earlier: readonly AttemptRecord[],
): Promise<Tried | StalePlan> {
  const { gateway, inbound, scope } = context;
  const members = membersFor(pool, operation);
  const request = { gateway, operation, scope, members, earlier };
  let admission = await admitAtFirst(request);
  if (admission.kind === "admitted") {
    // A request that is slow to send its body must not keep a member's place meanwhile.
    const unreadable = await inbound.body.keepIfSmall();
    if (unreadable) return untried({ ...declined(unreadable), kind: "final" }, admission);
    admission = await placeInPool(request, admission);
  }
  if (admission.kind === "admitted") return sendToMember(context, request, admission, members[0]);
  return admission.kind === "stale-plan" ? admission : untried(admission);
}
