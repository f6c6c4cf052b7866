import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";

/** How chatty a piece of make-believe work is, and how long it takes. */
export const workSchema = z.object({
  steps: z.coerce.number().int().min(1).max(1_000_000).default(10_000),
  seconds: z.coerce.number().min(0).max(3600).default(2),
});

export type Work = z.infer<typeof workSchema>;

/** Counts from 1 to `steps`, evenly over `seconds`. Stops early if `signal` aborts. */
export async function* pacedSteps(
  { steps, seconds }: Work,
  signal?: AbortSignal,
): AsyncGenerator<number> {
  const startMs = performance.now();
  for (let step = 1; step <= steps; step++) {
    const aheadMs = startMs + (step / steps) * seconds * 1000 - performance.now();
    if (aheadMs >= 1) await sleep(aheadMs);
    if (signal?.aborted) return;
    yield step;
  }
}
