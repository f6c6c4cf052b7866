import {
  errorCodeOf,
  redactError,
  secretsOf,
  withholdAccountError,
} from "../../core/protocols/llm/provider-error.ts";
import { readBodyStart, withBody } from "../../lib/http/body-start.ts";
import { toBytes } from "../../lib/util/bytes.ts";
import type { Order } from "../admission/order.ts";
import { isProvider, sharesAccount } from "./outbound.ts";

export const ERROR_BYTES_MAX = 64 * 1024;

/** A provider's error as a tenant may read it. Any other answer is returned as it is. */
export async function screenFailure(order: Order, response: Response): Promise<Response> {
  const { exchange, route, choice } = order;
  const { status } = response;
  if (status < 400 || exchange.isWithheld || !isProvider(route, choice.upstream)) return response;

  const patience = new AbortController();
  exchange.cancellation.onCancel(() => patience.abort());
  const stopTimer = exchange.timers.after(route.stream.stallMs, () => patience.abort());
  const { text, isWhole } = await readBodyStart(response, ERROR_BYTES_MAX, patience.signal);
  stopTimer();

  // The cut may have left part of a key, which no longer looks like one.
  const read = isWhole ? text : text.slice(0, text.lastIndexOf(" ") + 1);
  const told = sharesAccount(route, choice.upstream) ? withholdAccountError(status, read) : read;
  const redacted = redactError(told, secretsOf(choice.upstream));
  exchange.note({ reason: errorCodeOf(redacted) });
  const body = isWhole ? redacted : JSON.stringify({ error: { message: redacted } });
  const screened = withBody(response, toBytes(body));
  if (!isWhole) screened.headers.set("content-type", "application/json");
  return screened;
}
