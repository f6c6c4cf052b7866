import {
  errorCodeOf,
  redactError,
  secretsOf,
  withholdAccountError,
} from "../../core/protocols/llm/provider-error.ts";
import { readBodyStart, withBody } from "../../lib/http/body-start.ts";
import { toBytes } from "../../lib/util/bytes.ts";
import type { Admission } from "../admission/admission.ts";
import { isProvider, sharesAccount } from "./outbound.ts";

export const ERROR_BYTES_MAX = 64 * 1024;

/** A provider's error as a tenant may read it. Another upstream's is returned as it is. */
export async function screenFailure(
  { priced, scope }: Admission,
  response: Response,
): Promise<Response> {
  const { route } = priced.operation;
  const { upstream } = priced.target;
  const { status } = response;
  if (!isProvider(route, upstream)) return response;

  const reading = new AbortController();
  scope.cancellation.onCancel(() => reading.abort());
  const stopTimer = scope.timers.after(route.stream.stallMs, () => reading.abort());
  const { text, isWhole } = await readBodyStart(response, ERROR_BYTES_MAX, reading.signal);
  stopTimer();

  // The cut may have left part of a key, which no longer looks like one.
  const read = isWhole ? text : text.slice(0, text.lastIndexOf(" ") + 1);
  const told = sharesAccount(route, upstream) ? withholdAccountError(status, read) : read;
  const redacted = redactError(told, secretsOf(upstream));
  scope.addToLog({ reason: errorCodeOf(redacted) });
  const body = isWhole ? redacted : JSON.stringify({ error: { message: redacted } });
  const screened = withBody(response, toBytes(body));
  if (!isWhole) screened.headers.set("content-type", "application/json");
  return screened;
}
