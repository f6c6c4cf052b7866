import { lookUntil, SLOT_PATIENCE_MS } from "../patience.ts";
import { ODOMETER } from "../policy.ts";
import type { Reading } from "../record.ts";
import type { Client, LimitView } from "./client.ts";

async function read(client: Client, includesJobs: boolean): Promise<Reading | undefined> {
  const startMs = Date.now();
  const { body } = await client.ask<{ limits?: LimitView[] }>("GET", "/limits");
  const limits = body?.limits;
  if (!limits) return undefined;
  const held = (name: string): number => limits.find((it) => it.name === name)?.held ?? NaN;
  const spent = (name: string): number =>
    ODOMETER - (limits.find((it) => it.name === name)?.remaining ?? NaN) - held(name);
  const counts = [
    "inflight",
    "own-slots",
    "viewers",
    ...(includesJobs ? ["running", "backlog"] : []),
  ];
  const slotsHeld = limits
    .filter(({ name }) => counts.includes(name))
    .reduce((sum, { limit, remaining }) => sum + limit - remaining, 0);
  return {
    startMs,
    endMs: Date.now(),
    requests: spent("requests"),
    heldRequests: held("requests"),
    tokens: spent("tokens"),
    heldTokens: held("tokens"),
    slotsHeld,
  };
}

/** Reads a tenant's limits once its slots are free and its leases back, or when they should long have been. */
export async function readAtRest(client: Client, includesJobs = false): Promise<Reading> {
  const reading = await lookUntil(
    () => read(client, includesJobs),
    (it) => it?.slotsHeld === 0 && it.heldRequests === 0,
    SLOT_PATIENCE_MS,
  );
  if (!reading) throw new Error(`The limits of ${client.tenant.name} cannot be read`);
  return reading;
}
