import type { Demand } from "./fit.ts";

/** How long an answer is read on for its usage. The runtime lets a request outlive its client by 30 s. */
export const READ_ON_MS = 20_000;
const OUTPUT_TOKENS_PER_SECOND = 100;

/**
 * The least output that a call is charged if it was cut short before its usage came. A model's
 * reasoning does not show, and nor does any of a plain answer until it is whole.
 */
export function presumedOutput({ outputMax, choices }: Demand, ranMs: number): number {
  const tokens = Math.ceil((OUTPUT_TOKENS_PER_SECOND * Math.max(0, ranMs)) / 1000);
  return Math.min(tokens, outputMax * choices);
}
