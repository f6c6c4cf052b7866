import { readUsageReport, USAGE_HEADER } from "../budget/usage-report.ts";
import type { Outcome } from "../capacity/terms.ts";
import { streamFormatOf } from "../http/head.ts";
import { describeError, Refusal } from "../http/refusal.ts";
import { toText } from "../streams/bytes.ts";
import { KEY_INVALID, SUSPENDED } from "../tenant/rpc.ts";
import { judge } from "../upstream/judge.ts";
import type { Bill } from "./bill.ts";
import { tooLarge } from "./body.ts";
import type { Exchange } from "./exchange.ts";
import { deniedRefusal } from "./limit-refusal.ts";
import type { Outbound, Send } from "./outbound.ts";

/** One call to an upstream. There is no outcome if the caller or the app cut it short. */
export interface Attempt {
  readonly answer: Response | Refusal;
  readonly outcome: Outcome | undefined;
}

const TIMED_OUT = new Refusal("upstream_timeout", "The upstream did not answer in time.");
const ERROR_BYTES_MAX = 4096;

/** Why a request that was interrupted gets no answer from the upstream. */
export function interrupted({ interruption, route }: Exchange): Refusal {
  if (interruption === "revoked") return deniedRefusal(KEY_INVALID);
  if (interruption === "suspended") return deniedRefusal(SUSPENDED);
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

async function answered(
  response: Response,
  bill: Bill,
  sentAtMs: number,
  needsCause: boolean,
): Promise<Attempt> {
  const { status, headers } = response;
  if ((status < 200 && !response.webSocket) || status > 599) {
    throw new Error(`The upstream answered with status ${status}`);
  }
  if (status >= 300) bill.stage = "failed";
  const report = headers.get(USAGE_HEADER);
  if (report !== null) bill.observe(readUsageReport(report));

  // A model's plain answer comes when all of it is written, which says nothing about load.
  const isTimely = !bill.readsUsage || streamFormatOf(headers.get("content-type")) !== undefined;
  const firstByteMs = isTimely && status < 300 ? Date.now() - sentAtMs : undefined;
  const bodyStart = status === 429 && needsCause ? await peek(response) : "";
  return { answer: response, outcome: { ...judge(response, bodyStart, Date.now()), firstByteMs } };
}

/** Sends a request once, within the upstream's `timeout`, and keeps its bill up to date. */
export async function attempt(
  exchange: Exchange,
  outbound: Omit<Outbound, "signal">,
  send: Send,
  bill: Bill,
): Promise<Attempt> {
  const { timeoutMs, capacity, retries } = outbound.upstream;
  // Its own, so that a time-out leaves the request free to try again.
  const call = new AbortController();
  exchange.cancellation.onCancel(() => call.abort());
  const stopTimer = exchange.timers.after(timeoutMs, () => call.abort());
  const sentAtMs = Date.now();
  try {
    bill.stage = "working";
    const response = await send({ ...outbound, signal: call.signal }, bill);
    return await answered(response, bill, sentAtMs, capacity !== undefined || retries > 0);
  } catch (error) {
    // After a time-out, or when the caller has left, the upstream may well be at work.
    if (!call.signal.aborted || exchange.interruption === "body_too_large") bill.stage = "failed";
    if (exchange.interruption) return { answer: interrupted(exchange), outcome: undefined };
    if (call.signal.aborted) return { answer: TIMED_OUT, outcome: { kind: "overloaded" } };
    call.abort();
    // The runtime's message may quote the address, and so the caller's query.
    const cause = describeError(error).replace(/\?\S*/g, "");
    const answer = new Refusal("upstream_unreachable", "The upstream could not be reached.", {
      cause,
    });
    return { answer, outcome: { kind: "failed" } };
  } finally {
    stopTimer();
  }
}

/** Lets go of an answer that will not be delivered. */
export function discard(answer: Response | Refusal | undefined): void {
  if (answer instanceof Response) answer.body?.cancel().catch(() => {});
}
