import { setTimeout as sleep } from "node:timers/promises";
import { lookUntil, SLOT_PATIENCE_MS } from "../patience.ts";
import type { ApiKey } from "../record.ts";
import { USERS, type Client, type Wish } from "./client.ts";
import { waitingAt, type Operator } from "./operator.ts";

const QUEUED_CALLS = 3;
const DRILL_PAUSE_MS = 500;
const STANDING_WISHES: readonly Wish[] = [
  { route: "events", isStream: true, upstream: "endless" },
  { route: "socket", upstream: "endless" },
];

/** Absent if a fault got in the way. */
export async function makeKey(client: Client): Promise<ApiKey | undefined> {
  const user = client.dice.pick(USERS);
  const { body } = await client.ask<{ id: string; key?: string }>("POST", "/keys", { user });
  if (body?.key === undefined) return undefined;
  const key: ApiKey = { id: body.id, secret: body.key, tenant: client.tenant, user };
  client.record.keys.push(key);
  return key;
}

/** Asks until it is answered. A 404 means that an earlier try, whose answer was lost, has done it. */
export async function revoke(client: Client, key: ApiKey): Promise<void> {
  const startMs = Date.now();
  let tries = 0;
  const tryOnce = async (): Promise<boolean> => {
    const { status } = await client.ask("DELETE", `/keys/${key.id}`);
    const isRepeat = ++tries > 1;
    return status === 204 || (isRepeat && status === 404);
  };
  const isDone = await lookUntil(tryOnce, Boolean, SLOT_PATIENCE_MS);
  key.revocation = { startMs, endMs: isDone ? Date.now() : Infinity };
}

/**
 * Revokes a key that has a stream and a socket open, and calls in a queue. Their upstream is paused
 * until the revocation has been answered, so no race can excuse a call that reaches it.
 */
export async function revokeInUse(client: Client, operator: Operator): Promise<void> {
  await sleep(DRILL_PAUSE_MS);
  const apiKey = await makeKey(client);
  if (!apiKey) return;
  await operator.setPaused("held", true);
  const firstId = client.record.calls.length;
  let waiting = QUEUED_CALLS + 1;
  const standing = STANDING_WISHES.map((wish) => client.call({ ...wish, apiKey }));
  // The last has a token, and must be served all the same.
  const queued = [...Array<ApiKey>(QUEUED_CALLS).fill(apiKey), undefined].map((key) =>
    client.call({ route: "held", apiKey: key }).finally(() => waiting--),
  );
  const isReady = async (): Promise<boolean> => {
    const queue = await operator.readUpstream("held");
    const isOpening = client.record.calls
      .slice(firstId)
      .some((it) => it.apiKey === apiKey && it.route !== "held" && !it.status && !it.ending);
    return queue !== undefined && waitingAt(queue) >= waiting && !isOpening;
  };
  await lookUntil(isReady, Boolean, SLOT_PATIENCE_MS);
  await revoke(client, apiKey);
  await operator.setPaused("held", false);
  await Promise.all([...standing, ...queued, client.call({ route: "plain", apiKey })]);
}
