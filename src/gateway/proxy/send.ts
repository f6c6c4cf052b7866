import { readUsageReport, USAGE_HEADER } from "../../core/cost/usage-report.ts";
import { mayBlameAccount } from "../../core/scheduler/account-errors.ts";
import { classifyResponse } from "../../core/scheduler/classify-response.ts";
import { refusalOfEdgeError } from "../../core/scheduler/edge-errors.ts";
import { readBodyStart } from "../../lib/http/body-start.ts";
import { streamFormatOf } from "../../lib/http/head.ts";
import { Refusal } from "../../lib/http/refusal.ts";
import type { Admission } from "../admission/admission.ts";
import { interrupted, type Attempt } from "../admission/attempt.ts";
import type { CostMeter } from "../admission/cost-meter.ts";
import type { Priced } from "../admission/priced.ts";
import type { RequestContext } from "./context.ts";
import { listWithinPlan } from "./model-listing.ts";
import { isProvider, outboundOf, sharesAccount, Withheld } from "./outbound.ts";
import { scanUndelivered } from "./scanning.ts";

const ERROR_BYTES_MAX = 4096;
/** The statuses with which a proxy in front of a model, or Cloudflare, gives up waiting for it. */
const TIMEOUT_STATUSES = [504, 524];

export interface Sent extends Attempt<Response> {
  /** Whether the app's own middleware answered, and did not let the request through to the proxy. */
  readonly isWithheld?: boolean;
}

/** Lets go of an answer that will not be delivered. */
export function discard(answer: Response | Refusal | undefined): void {
  if (answer instanceof Response) answer.body?.cancel().catch(() => {});
}

function isStream(answer: Response | Refusal): boolean {
  return answer instanceof Response && !!streamFormatOf(answer.headers.get("content-type"));
}

/** Whether the call goes to an LLM provider on the operator's account, and not with the caller's token. */
function isOperatorsCall({ operation: { route, caller }, target: { upstream } }: Priced): boolean {
  if (upstream.forwardAuth && caller?.token) return false;
  return isProvider(route, upstream) && sharesAccount(route, upstream);
}

/** Works out what a response says about its upstream. Only some errors need the start of their body for that. */
async function classify(
  response: Response,
  { priced, costMeter }: Admission,
  signal: AbortSignal,
  sentAtMs: number,
): Promise<Sent> {
  const { status } = response;
  const { upstream } = priced.target;
  const { jobs } = priced.operation.route;
  // Cloudflare's error page, in place of an origin's answer, is the same as no answer.
  const edgeError = upstream.origin === undefined ? undefined : refusalOfEdgeError(status);
  const isTimeout = costMeter.readsUsage
    ? TIMEOUT_STATUSES.includes(status)
    : edgeError?.code === "upstream_timeout";
  if (isTimeout) costMeter.timeOut(Date.now() - sentAtMs);
  meter(edgeError ?? response, costMeter, isTimeout);
  if (edgeError) {
    discard(response);
    return { answer: edgeError, outcome: { kind: isTimeout ? "overloaded" : "failed" } };
  }

  // A model's plain answer comes when all of it is written, which says nothing about load.
  const isTimely = !costMeter.readsUsage || isStream(response);
  const firstByteMs = isTimely && status < 300 ? Date.now() - sentAtMs : undefined;
  const isOperators = status >= 400 && isOperatorsCall(priced);
  const isHeeded = upstream.capacity !== undefined || upstream.retries > 0 || jobs !== undefined;
  const needsCause =
    (status === 429 && isHeeded) || (isOperators && (status === 503 || mayBlameAccount(status)));
  const bodyStart = needsCause
    ? (await readBodyStart(response.clone(), ERROR_BYTES_MAX, signal)).text
    : "";
  const outcome = classifyResponse(response, bodyStart, Date.now(), isOperators);
  return { answer: response, outcome: { ...outcome, firstByteMs } };
}

/** Tells the meter what a response's status and headers say of its cost. */
function meter(answer: Response | Refusal, costMeter: CostMeter, isTimeout = false): void {
  if (answer.status >= 300) {
    if (!isTimeout) costMeter.stage = "failed";
    costMeter.usageWait?.end();
  }
  if (answer instanceof Refusal) return;
  const { status, headers, webSocket } = answer;
  if ((status < 200 && !webSocket) || status > 599)
    throw new Error(`The upstream answered with status ${status}`);
  const report = headers.get(USAGE_HEADER);
  if (report !== null) costMeter.observe(readUsageReport(report));
}

/** The result of a call to a model, or a refusal if its request is canceled first. The call then goes on, for its usage. */
async function unlessCanceled(admission: Admission, sending: Promise<Sent>): Promise<Sent> {
  const { scope, priced } = admission;
  const sent = await scope.cancellation.race(sending);
  if (sent) return sent;
  const answered = sending.then(({ answer }) => {
    if (answer instanceof Response) scanUndelivered(admission, answer);
  });
  scope.waitUntil(answered);
  const { interruption = "client_left" } = scope;
  // Hono drops the answer of the app's own handler once the gate has given one.
  if (priced.target.upstream.isHost) await answered;
  return { answer: interrupted(interruption, priced), outcome: undefined };
}

/** Sends an admitted request once, on the place that it has taken, and reports how the upstream met it. */
export async function sendOnce(
  admission: Admission,
  { inbound, send }: RequestContext,
  json?: string,
): Promise<Sent> {
  const sending = admission.attempt(async (signal): Promise<Sent> => {
    const sentAtMs = Date.now();
    const outbound = outboundOf(admission, inbound, signal, json);
    const answer = await (admission.priced.operation.description.catalog
      ? listWithinPlan(send, outbound, admission)
      : send(outbound, admission));
    if (!(answer instanceof Withheld)) return await classify(answer, admission, signal, sentAtMs);
    // That says nothing of the upstream, and a retry or a fallback would go around the middleware.
    meter(answer.answer, admission.costMeter);
    return { answer: answer.answer, outcome: undefined, isWithheld: true };
  });
  const { readsUsage } = admission.costMeter;
  const sent: Sent = await (readsUsage ? unlessCanceled(admission, sending) : sending);
  const { answer, outcome } = sent;
  // An upstream that waits for the caller's body is not at fault for the time that takes.
  const isCallersDelay =
    outcome?.kind === "overloaded" && answer instanceof Refusal && inbound.body.isUploading;
  if (outcome && !isCallersDelay) await admission.report(outcome, isStream(answer));
  return sent;
}
