import { describeError } from "../lib/http/refusal.ts";
import { log } from "../lib/util/log.ts";
import { isAnonymous } from "../lib/util/names.ts";
import { addCounts, countsOf, sumCounts, type Counts, type Ending } from "../state/usage/counts.ts";
import { namesOf, type Dimension } from "../state/usage/groups.ts";
import { Batcher, type InBackground } from "./batcher.ts";
import type { Env } from "./env.ts";
import { onceMore, tenantObject } from "./objects.ts";
import { reporter } from "./reporter.ts";

const USAGE_DELAY_MS = 1000;
export const USAGE_LINES_PER_TENANT_MAX = 250;
const USAGE_LINES_MAX = 4000;

/** One request's ending, with its name in each dimension that it has one in. */
export interface UsageEntry extends Ending, Readonly<Partial<Record<Dimension, string>>> {
  readonly tenant: string;
  readonly plan: string;
  readonly route: string;
  /** Whether the tenant's ledger has its tokens and spend. */
  readonly isInLedger?: boolean;
}

async function deliver(
  env: Env,
  tenant: string,
  byNames: ReadonlyMap<string, Counts>,
): Promise<void> {
  const lines = [...byNames].map(([key, counts]) => {
    const [isMetered, ...names] = JSON.parse(key) as [boolean, ...string[]];
    return { names, counts, isMetered };
  });
  const batch = { id: crypto.randomUUID(), tenant, lines };
  await onceMore(() => tenantObject(env, tenant).recordUsage(batch)).catch((error: unknown) => {
    const { requests, tokens } = sumCounts([...byNames.values()]);
    log("usage_lost", { tenant, requests, tokens, cause: describeError(error) });
  });
}

/** Counts requests as they end. Only the Worker knows every ending, since it answers floods itself. */
export class UsageMeter {
  readonly #env: Env;
  /** The counts that are not yet sent: by tenant, and then by the JSON of a line's kind and names. */
  readonly #batcher = new Batcher<Env, Counts>({
    delayMs: USAGE_DELAY_MS,
    batchItemsMax: USAGE_LINES_PER_TENANT_MAX,
    itemsMax: USAGE_LINES_MAX,
    merge: addCounts,
    deliver,
  });

  constructor(env: Env) {
    this.#env = env;
  }

  /** Counts one request. The tenant's object gets it a second later, and the Monitor in the next report. */
  add(entry: UsageEntry, inBackground: InBackground): void {
    const { tenant, plan } = entry;
    const counts = countsOf(entry);
    const { requests, refused, successes, tokens, spend } = counts;
    if (requests + successes + tokens + spend === 0) return;
    reporter.addTraffic(tenant, plan, { requests, refused, tokens, spend }, Date.now());
    if (isAnonymous(tenant)) return;
    const key = JSON.stringify([tokens + spend > 0, ...namesOf(entry)]);
    const item = entry.isInLedger ? { ...counts, tokens: 0, spend: 0 } : counts;
    const line = { destination: tenant, key, item };
    this.#batcher.add(line, this.#env, inBackground);
  }

  /** Resolves when all that has been counted, for one tenant or for all, is stored. */
  flush(tenant?: string): Promise<void> {
    return this.#batcher.flush(this.#env, tenant);
  }

  /** Drops what has not been sent, so that it does not bring a deleted tenant back. */
  forget(tenant: string): void {
    this.#batcher.take(tenant);
  }
}
