import type { LimitStatus } from "../../core/limits/limit.ts";
import { isLlmProtocol } from "../../core/protocols/protocol.ts";
import { canRepeat } from "../../core/scheduler/classify-response.ts";
import { backoffMs } from "../../lib/util/backoff.ts";
import type { Admission } from "../admission/admission.ts";
import { declined, type NotAdmitted } from "../admission/limit-refusal.ts";
import { maxWaitMsOf } from "../admission/priced.ts";
import type { Inbound } from "../request/inbound.ts";
import type { Operation } from "../routing/operation.ts";
import type { RequestContext } from "./context.ts";
import { discard, sendOnce, type Sent } from "./send.ts";

const BACKOFF_FIRST_MS = 100;
/** A live caller is better served by the failure than by a longer wait. */
export const BACKOFF_MS_MAX = 10_000;

/** How a request's try at one target ended. */
export interface Tried extends Sent, Pick<NotAdmitted, "isUsersOwn" | "refused"> {
  /** `failed` is an attempt that a fallback may follow. The other kinds are those of `NotAdmitted`. */
  readonly kind: NotAdmitted["kind"] | "failed";
  readonly admission?: Admission;
  readonly limits: readonly LimitStatus[];
}

/** The try of a request that was never sent. If it was admitted, its limits are those of its grant. */
export function untried({ refusal, ...rest }: NotAdmitted, admission?: Admission): Tried {
  const limits = admission?.limits ?? rest.limits;
  return { ...rest, answer: refusal, outcome: undefined, limits, admission };
}

/** Whether a request that met this failure can be sent again, without its work being done or billed twice. */
export function isSafeToResend({ route }: Operation, inbound: Inbound, sent: Sent): boolean {
  const { answer, outcome } = sent;
  // The provider has refused the account, and so has done nothing.
  if (outcome?.kind === "unpaid") return inbound.body.canResend;
  const isForbidden =
    answer instanceof Response && answer.headers.get("x-should-retry") === "false";
  // No LLM provider promises to heed an idempotency key, so a second call may be billed too.
  const head = isLlmProtocol(route.protocol) ? { ...inbound, headers: new Headers() } : inbound;
  return !isForbidden && inbound.body.canResend && canRepeat(head, answer);
}

/** How long to wait before the next attempt, or nothing if there is to be none. */
function retryDelayMs(admission: Admission, inbound: Inbound, sent: Sent): number | undefined {
  const { outcome } = sent;
  const { operation, target } = admission.priced;
  const { ownAttempts } = admission;
  const isSpent = operation.mode === "job-run" || ownAttempts > target.upstream.retries;
  if (isSpent || outcome?.kind === "unpaid" || !isSafeToResend(operation, inbound, sent))
    return undefined;
  const askedMs = outcome?.retryAfterMs ?? 0;
  if (askedMs > BACKOFF_MS_MAX) return undefined;
  const pauseMs = askedMs + backoffMs(ownAttempts, BACKOFF_FIRST_MS, BACKOFF_MS_MAX, Math.random());
  return pauseMs < (maxWaitMsOf(operation, admission.scope) ?? Infinity) ? pauseMs : undefined;
}

/**
 * Sends an admitted request to its target, and again for as long as that fails and may be repeated.
 * After each failure, `moveOn` may take the request elsewhere instead, and says whether it has.
 */
export async function withRetries(
  admission: Admission,
  context: RequestContext,
  moveOn?: (failed: Tried) => Promise<boolean>,
): Promise<Tried> {
  const { inbound } = context;
  const { operation, target } = admission.priced;
  const { limits } = admission;
  const mayResend = target.upstream.retries > 0 || operation.route.targets.length > 1;
  const unreadable = mayResend ? await inbound.body.keepIfSmall() : undefined;
  if (unreadable) return untried({ ...declined(unreadable), kind: "final" }, admission);

  for (let failed: Tried | undefined; ;) {
    const refused = await admission.slot();
    // If a retry finds no place, the caller is better served by the failure before it.
    if (refused && failed && refused.kind !== "final") return failed;
    discard(failed?.answer);
    if (refused) return untried(refused, admission);

    const sent = await sendOnce(admission, context);
    const { answer, outcome } = sent;
    const isFinal = !outcome || (outcome.kind === "served" && answer.status !== 408);
    if (isFinal) return { ...sent, kind: "final", admission, limits };
    failed = { ...sent, kind: "failed", admission, limits };

    if (moveOn && (await moveOn(failed))) return failed;
    const pauseMs = retryDelayMs(admission, inbound, sent);
    if (pauseMs === undefined) return failed;
    admission.endAttempt();
    await admission.scope.sleep(pauseMs);
  }
}
