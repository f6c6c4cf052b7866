import { setTimeout as sleep } from "node:timers/promises";
import type { Client, Wish } from "./client.ts";

/** A quiet tenant's pace keeps it within all of its limits. */
const QUIET_PAUSE_MS = 600;
const FAILING_PAUSE_MS = 250;
const QUIET_WISHES: readonly Wish[] = [
  { route: "plain" },
  { route: "pooled" },
  { route: "mcp" },
  { route: "socket" },
  { route: "brittle" },
  { route: "events", isStream: true },
];

/** Calls, and after a refusal calls again at the very moment that it was told to. */
export async function callAlone(client: Client): Promise<void> {
  const wish: Wish = { route: client.dice.chance(0.3) ? "chat" : "plain" };
  const { code, answeredAtMs = 0, retryAfterMs = 0 } = await client.call(wish);
  if (code !== "rate_limited") return;
  const dueMs = answeredAtMs + retryAfterMs;
  // A timer may fire a millisecond early.
  while (Date.now() < dueMs) await sleep(dueMs - Date.now());
  await client.call(wish);
}

export async function callQuietly(client: Client): Promise<void> {
  await client.call(client.dice.pick(QUIET_WISHES));
  await sleep(QUIET_PAUSE_MS);
}

/** Keeps its breaker open, which must hold back nobody else. */
export async function callInVain(client: Client): Promise<void> {
  await client.call({ route: "brittle", upstream: client.dice.pick(["reset", "reset", "429"]) });
  await sleep(FAILING_PAUSE_MS);
}
