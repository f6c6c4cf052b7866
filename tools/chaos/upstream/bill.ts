// What the mock provider bills. It follows from the request as it arrived, and from nothing that the gateway reports.
import { Dice } from "../dice.ts";
import { BILLED_OUTPUT, PRICE } from "../policy.ts";
import type { Bill, Call } from "../record.ts";

/** Prices are for a million tokens, and a unit of money is a billion nanos. */
export const nanosOf = (input: number, output: number): number =>
  1000 * (input * PRICE.input + output * PRICE.output);

/**
 * The dearest provider that keeps the rules: each byte is a token of input, and the model reasons
 * unseen up to its cap. All is billed at once, whether or not anybody reads the answer.
 */
export function billOf(call: Call, body: Buffer): Bill {
  const { max_tokens: cap = Infinity } = JSON.parse(body.toString()) as { max_tokens?: number };
  const wanted = new Dice(call.seed + 3).between(BILLED_OUTPUT.min, BILLED_OUTPUT.max);
  const [input, output] = [body.length, Math.min(wanted, cap)];
  return { input, output, nanos: nanosOf(input, output) };
}
