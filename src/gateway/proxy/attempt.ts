import { readUsageReport, USAGE_HEADER } from "../../core/cost/usage-report.ts";
import { mayBlameAccount } from "../../core/scheduler/account-errors.ts";
import { classifyResponse } from "../../core/scheduler/classify-response.ts";
import { refusalOfEdgeError, timedOut, unreachable } from "../../core/scheduler/edge-errors.ts";
import type { Outcome } from "../../core/scheduler/types.ts";
import { streamFormatOf } from "../../lib/http/head.ts";
import { describeError, Refusal } from "../../lib/http/refusal.ts";
import { toText } from "../../lib/util/bytes.ts";
import type { Upstream } from "../../policy/upstreams.ts";
import { KEY_INVALID, SUSPENDED } from "../../state/tenant/rpc.ts";
import type { CostMeter } from "../admission/bill.ts";
import { deniedRefusal } from "../admission/limit-refusal.ts";
import { tooLarge } from "../request/body.ts";
import type { Exchange } from "../request/exchange.ts";
import { isProvider, sharesAccount, type Outbound, type Send } from "./outbound.ts";

/** One call to an upstream. There is no outcome if the caller or the app cut it short. */
export interface Attempt {
  readonly answer: Response | Refusal;
  readonly outcome: Outcome | undefined;
}

const TIMED_OUT = timedOut();
const UPLOAD_STALLED = new Refusal(
  "body_timeout",
  "The body came more slowly than the route's stall allows.",
);
const ERROR_BYTES_MAX = 4096;

const lastOutcomes = new WeakMap<Exchange, Outcome>();

/** How the upstream met the request's last answered attempt, judged before its answer was screened. */
export function lastOutcomeOf(exchange: Exchange): Outcome | undefined {
  return lastOutcomes.get(exchange);
}

/** Why a request that was interrupted gets no answer from the upstream. */
export function interrupted({ interruption, route }: Exchange): Refusal {
  if (interruption === "revoked") return deniedRefusal(KEY_INVALID);
  if (interruption === "suspended") return deniedRefusal(SUSPENDED);
  if (interruption === "stalled") return UPLOAD_STALLED;
  return interruption === "body_too_large" ? tooLarge(route?.bodyBytesMax ?? 0) : TIMED_OUT;
}

/** Enough of an error's body to find its code. The response keeps all of it. */
async function peek(response: Response): Promise<string> {
  const reader = (response.clone().body as ReadableStream<Uint8Array> | null)?.getReader();
  let text = "";
  while (reader && text.length < ERROR_BYTES_MAX) {
    const { done, value } = await reader
      .read()
      .catch(() => ({ done: true as const, value: undefined }));
    if (done) break;
    text += toText(value);
  }
  reader?.cancel().catch(() => {});
  return text;
}

/** Whether the call goes to an LLM provider on the operator's account, and not with the caller's token. */
function isOperatorsCall({ route, caller }: Exchange, upstream: Upstream): boolean {
  if (!route || (upstream.forwardAuth && caller?.token)) return false;
  return isProvider(route, upstream) && sharesAccount(route, upstream);
}

/** Cloudflare's error page, in place of an origin's answer, is the same as no answer. */
function unanswered(response: Response, costMeter: CostMeter): Attempt | undefined {
  const answer = refusalOfEdgeError(response.status);
  if (!answer) return undefined;
  discard(response);
  if (answer.code === "upstream_timeout") return { answer, outcome: { kind: "overloaded" } };
  costMeter.stage = "failed";
  return { answer, outcome: { kind: "failed" } };
}

async function answered(
  exchange: Exchange,
  upstream: Upstream,
  response: Response,
  costMeter: CostMeter,
  sentAtMs: number,
): Promise<Attempt> {
  const { status, headers } = response;
  if ((status < 200 && !response.webSocket) || status > 599) {
    throw new Error(`The upstream answered with status ${status}`);
  }
  if (status >= 300) costMeter.stage = "failed";
  const report = headers.get(USAGE_HEADER);
  if (report !== null) costMeter.observe(readUsageReport(report));

  // A model's plain answer comes when all of it is written, which says nothing about load.
  const isTimely =
    !costMeter.readsUsage || streamFormatOf(headers.get("content-type")) !== undefined;
  const firstByteMs = isTimely && status < 300 ? Date.now() - sentAtMs : undefined;
  const isOperators = status >= 400 && isOperatorsCall(exchange, upstream);
  const isHeeded =
    upstream.capacity !== undefined || upstream.retries > 0 || exchange.route?.jobs !== undefined;
  const needsCause =
    (status === 429 && isHeeded) || (isOperators && (status === 503 || mayBlameAccount(status)));
  const bodyStart = needsCause ? await peek(response) : "";
  const outcome = {
    ...classifyResponse(response, bodyStart, Date.now(), isOperators),
    firstByteMs,
  };
  lastOutcomes.set(exchange, outcome);
  return { answer: response, outcome };
}

/** Sends a request once, within the upstream's `timeout`, and keeps its bill up to date. */
export async function attempt(
  exchange: Exchange,
  outbound: Omit<Outbound, "signal">,
  send: Send,
  costMeter: CostMeter,
): Promise<Attempt> {
  const { upstream } = outbound;
  // Its own, so that a time-out leaves the request free to try again.
  const call = new AbortController();
  exchange.cancellation.onCancel(() => call.abort());
  const stopTimer = exchange.timers.after(upstream.timeoutMs, () => call.abort());
  const sentAtMs = Date.now();
  try {
    costMeter.stage = "working";
    const response = await send({ ...outbound, signal: call.signal }, costMeter);
    const isFromOrigin = upstream.origin !== undefined && !exchange.isWithheld;
    const failure = isFromOrigin ? unanswered(response, costMeter) : undefined;
    return failure ?? (await answered(exchange, upstream, response, costMeter, sentAtMs));
  } catch (error) {
    // After a time-out, or when the caller has left, the upstream may well be at work.
    const isBodyCut =
      exchange.interruption === "body_too_large" || exchange.interruption === "stalled";
    if (!call.signal.aborted || isBodyCut) costMeter.stage = "failed";
    if (exchange.interruption) return { answer: interrupted(exchange), outcome: undefined };
    if (call.signal.aborted) return { answer: TIMED_OUT, outcome: { kind: "overloaded" } };
    call.abort();
    // The runtime's message may quote the address, and so the caller's query.
    const cause = describeError(error).replace(/\?\S*/g, "");
    return { answer: unreachable({ cause }), outcome: { kind: "failed" } };
  } finally {
    stopTimer();
  }
}

/** Lets go of an answer that will not be delivered. */
export function discard(answer: Response | Refusal | undefined): void {
  if (answer instanceof Response) answer.body?.cancel().catch(() => {});
}
