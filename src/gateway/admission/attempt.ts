import { timedOut, unreachable } from "../../core/scheduler/edge-errors.ts";
import type { Outcome } from "../../core/scheduler/types.ts";
import { describeError, Refusal } from "../../lib/http/refusal.ts";
import { KEY_INVALID, SUSPENDED } from "../../state/tenant/rpc.ts";
import { tooLarge } from "../request/body.ts";
import type { Interruption, Scope } from "../request/scope.ts";
import type { CostMeter } from "./cost-meter.ts";
import { deniedRefusal } from "./limit-refusal.ts";
import type { Priced } from "./priced.ts";
import { UsageWait } from "./usage-wait.ts";

/** The result of one call to an upstream. It has no outcome if the caller or the app cut it short. */
export interface Attempt<Answer> {
  readonly answer: Answer | Refusal;
  readonly outcome: Outcome | undefined;
}

/** Makes the call, and stops it when `signal` aborts. */
export type UpstreamCall<Answer> = (signal: AbortSignal) => Promise<Attempt<Answer>>;

const TIMED_OUT = timedOut();
const UPLOAD_STALLED = new Refusal(
  "body_timeout",
  "The body paused for longer than the route's stall.",
);
const SLOT_LOST = new Refusal(
  "limiter_unavailable",
  "The limiter could not keep the request's slot, and the upstream may have done the work.",
  { retryAfterMs: 1000 },
);

/** Why a request that was interrupted gets no answer from the upstream. */
export function interrupted(interruption: Interruption, { operation }: Priced): Refusal {
  if (interruption === "revoked") return deniedRefusal(KEY_INVALID);
  if (interruption === "suspended") return deniedRefusal(SUSPENDED);
  if (interruption === "limiter_unavailable") return SLOT_LOST;
  if (interruption === "stalled") return UPLOAD_STALLED;
  return interruption === "body_too_large" ? tooLarge(operation.route.bodyBytesMax) : TIMED_OUT;
}

/** Makes one call within the upstream's `timeout`, turns its failure into a refusal, and tells the meter how far it got. */
export async function callWithinTimeout<Answer>(
  call: UpstreamCall<Answer>,
  priced: Priced,
  costMeter: CostMeter,
  scope: Scope,
): Promise<Attempt<Answer>> {
  // The call has a signal of its own, so that a time-out leaves the request free to try again.
  const controller = new AbortController();
  const { signal } = controller;
  const sentAtMs = Date.now();
  const cutShort = (): void => {
    costMeter.cutShort(Date.now() - sentAtMs);
    controller.abort();
  };
  const usageWait = costMeter.readsUsage ? new UsageWait(scope, cutShort) : undefined;
  costMeter.usageWait = usageWait;
  scope.cancellation.onCancel(() => {
    if (!usageWait || usageWait.isOver) controller.abort();
  });
  scope.limitDuration(priced.operation.route.durationMsMax);
  const stopTimer = scope.timers.after(priced.target.upstream.timeoutMs, () => controller.abort());
  try {
    costMeter.stage = "working";
    return await call(signal);
  } catch (error) {
    const { interruption } = scope;
    // After a time-out, or when the caller has left, the upstream may well be at work.
    if (!signal.aborted || interruption === "body_too_large" || interruption === "stalled")
      costMeter.stage = "failed";
    else costMeter.timeOut(Date.now() - sentAtMs);
    usageWait?.end();
    if (interruption) return { answer: interrupted(interruption, priced), outcome: undefined };
    if (signal.aborted) return { answer: TIMED_OUT, outcome: { kind: "overloaded" } };
    controller.abort();
    // The runtime's message may quote the address, and so the caller's query.
    const cause = describeError(error).replace(/\?\S*/g, "");
    return { answer: unreachable({ cause }), outcome: { kind: "failed" } };
  } finally {
    stopTimer();
  }
}
