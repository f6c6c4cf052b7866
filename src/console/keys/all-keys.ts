import type { Client } from "../api/client.ts";
import { withQuery } from "../api/paths.ts";
import type { Key } from "../api/types.ts";
import { usePoll, type Polled } from "../hooks/use-poll.ts";

const KEYS_EVERY_MS = 60_000;

/** All of a tenant's keys, from every page. */
export async function readAllKeys(client: Client, path: string): Promise<Key[]> {
  const keys: Key[] = [];
  let cursor: string | undefined;
  do {
    const page = await client.read<{ keys: Key[]; next_cursor?: string }>(
      withQuery(path, { limit: "200", cursor }),
    );
    keys.push(...page.keys);
    cursor = page.next_cursor;
  } while (cursor);
  return keys;
}

export function useKeys(base: string): Polled<Key[]> {
  const path = `${base}/keys`;
  return usePoll(path, KEYS_EVERY_MS, (client) => readAllKeys(client, path));
}
