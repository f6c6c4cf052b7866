import { describeError } from "../lib/http/refusal.ts";
import { log } from "../lib/util/log.ts";
import { isAnonymous, NAME_CHARS_MAX } from "../lib/util/names.ts";
import { addCounts, countsOf, sumCounts, type Counts, type Ending } from "../state/usage/counts.ts";
import { DIMENSIONS, UNNAMED } from "../state/usage/groups.ts";
import { Batcher, type InBackground } from "./batcher.ts";
import type { Env } from "./env.ts";
import { onceMore } from "./objects.ts";
import { reporter } from "./reporter.ts";

const USAGE_DELAY_MS = 1000;
export const USAGE_LINES_PER_TENANT_MAX = 250;
const USAGE_LINES_MAX = 4000;

export interface UsageEntry extends Ending {
  readonly tenant: string;
  readonly plan: string;
  readonly route: string;
  readonly model?: string;
  readonly tool?: string;
  readonly user?: string;
  readonly key?: string;
}

/** By tenant, and then by the JSON of a line's names. */
const gathered = new Batcher<Env, Counts>({
  delayMs: USAGE_DELAY_MS,
  batchItemsMax: USAGE_LINES_PER_TENANT_MAX,
  itemsMax: USAGE_LINES_MAX,
  merge: addCounts,
  async deliver(env, tenant, byNames) {
    const lines = [...byNames].map(([names, counts]) => ({
      names: JSON.parse(names) as string[],
      counts,
    }));
    const batch = { id: crypto.randomUUID(), lines };
    await onceMore(() => env.TENANT.getByName(tenant).recordUsage(batch)).catch(
      (error: unknown) => {
        const { requests, tokens } = sumCounts([...byNames.values()]);
        log("usage_lost", { tenant, requests, tokens, cause: describeError(error) });
      },
    );
  },
});

/**
 * Counts a request that has ended. Only the Worker knows every ending, since it answers floods itself.
 * The counts reach the tenant's object a second later, and the Monitor with the next report.
 */
export function meterUsage(entry: UsageEntry, env: Env, inBackground: InBackground): void {
  const { tenant, plan } = entry;
  const counts = countsOf(entry);
  const { requests, refused, successes, tokens, spend } = counts;
  if (requests + successes + tokens + spend === 0) return;
  reporter.addTraffic(tenant, plan, { requests, refused, tokens, spend }, Date.now());
  if (isAnonymous(tenant)) return;
  const names = DIMENSIONS.map(
    (dimension) => entry[dimension]?.slice(0, NAME_CHARS_MAX) ?? UNNAMED,
  );
  gathered.add(
    { destination: tenant, key: JSON.stringify(names), item: counts },
    env,
    inBackground,
  );
}

/** Resolves when all that this isolate has counted, for one tenant or for all, is stored. */
export function flushUsage(env: Env, tenant?: string): Promise<void> {
  return gathered.flush(env, tenant);
}

/** Drops what has not been sent, so that it does not bring a deleted tenant back. */
export function forgetUsage(tenant: string): void {
  gathered.take(tenant);
}
