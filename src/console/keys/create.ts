import { ApiError, type Client } from "../api/client.ts";
import { member } from "../api/paths.ts";
import { readAllKeys } from "./all-keys.ts";

/** The pauses between looks for a key whose request may still be on its way, or whose gateway is down. */
const SEARCH_PAUSES_MS = [2000, 5000, 15_000, 30_000, 60_000, 120_000, 300_000];

/** Whether a status says that nothing was made. 501 is a gateway without `KEY_SECRET`. */
const isRefusal = (status: number): boolean => (status >= 400 && status < 500) || status === 501;

/** Revokes the key that carries `reference`, and says whether there was one. */
async function revokeByReference(
  client: Client,
  path: string,
  reference: string,
): Promise<boolean> {
  const key = (await readAllKeys(client, path)).find((it) => it.reference === reference);
  if (key) await client.remove(member(path, key.id));
  return key !== undefined;
}

async function keepTrying(attempt: () => Promise<boolean>): Promise<void> {
  for (const pauseMs of SEARCH_PAUSES_MS) {
    await new Promise((resolve) => setTimeout(resolve, pauseMs));
    if (await attempt()) return;
  }
}

/** Makes a key and returns its secret. If the answer is lost, it revokes the key, which nobody could use. */
export async function createKey(client: Client, path: string, wanted: object): Promise<string> {
  const reference = `console:${crypto.getRandomValues(new Uint32Array(2)).join("-")}`;
  try {
    const response = await client.write("POST", path, { ...wanted, reference });
    return ((await response.json()) as { key: string }).key;
  } catch (error) {
    if (error instanceof ApiError && isRefusal(error.status)) throw error;
    const revoke = (): Promise<boolean> =>
      revokeByReference(client, path, reference).catch(() => false);
    const isRevoked = await revoke();
    if (!isRevoked) void keepTrying(revoke);
    throw new Error(
      isRevoked
        ? "The answer with the secret was lost, so that key is revoked. Create another."
        : `${(error as Error).message} If the key was made, this page revokes it once it can.`,
      { cause: error },
    );
  }
}
