import { setTimeout as sleep } from "node:timers/promises";
import type { Handler } from "hono";
import * as z from "zod";

export const SLOW_CALL_MS = 100;

export const slowAnswerSchema = z.object({ callsInFlight: z.number() });

/** Takes its time over each call, and answers with how many it had in hand when that one came. */
export function slowEndpoint(): Handler {
  let running = 0;
  return async (c) => {
    const callsInFlight = ++running;
    await sleep(SLOW_CALL_MS);
    running--;
    return c.json({ callsInFlight });
  };
}
