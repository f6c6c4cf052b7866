import type { Context } from "hono";

const CYCLE_MS = 60_000;
const OUTAGE_MS = 20_000;

/** Is down for the first third of every minute. */
export function flaky(c: Context): Response {
  return Date.now() % CYCLE_MS < OUTAGE_MS ? c.text("Down for now.", 500) : c.text("Up.");
}
