import { describeError } from "../lib/http/refusal.ts";
import { setBounded } from "../lib/util/bounded-map.ts";
import { log } from "../lib/util/log.ts";
import { isAnonymous } from "../lib/util/names.ts";
import type { PermitStub } from "../state/tenant/rpc.ts";
import { addCounts, countsOf, sumCounts, type Counts, type Ending } from "../state/usage/counts.ts";
import { namesOf, type Dimension } from "../state/usage/groups.ts";
import { Batcher, type InBackground } from "./batcher.ts";
import type { Env } from "./env.ts";
import { isOverloaded, onceMore, tenantObject } from "./objects.ts";
import { reporter } from "./reporter.ts";

const USAGE_DELAY_MS = 1000;
export const USAGE_LINES_PER_TENANT_MAX = 250;
const USAGE_LINES_MAX = 4000;
/**
 * How long a tenant must have been silent for its request to be sent alone. That saves a call, but
 * costs a row, at seven times the price, if another request would have shared the batch.
 */
export const QUIET_MS = 10_000;
const RECENT_TENANTS_MAX = 10_000;

/** How a batch reaches its tenant's object: on a permit if there is one, as that call is not billed. */
interface Channel {
  readonly env: Env;
  readonly permit?: PermitStub;
}

/** One request's ending, with its name in each dimension that it has one in. */
export interface UsageEntry extends Ending, Readonly<Partial<Record<Dimension, string>>> {
  readonly tenant: string;
  readonly plan: string;
  readonly route: string;
  /** Whether the tenant's ledger has its tokens and spend. */
  readonly isInLedger?: boolean;
  /** Whether it left a hold that a later settlement charges, so that it cost something all the same. */
  readonly isChargedLater?: boolean;
}

async function deliver(
  { env, permit }: Channel,
  tenant: string,
  byNames: ReadonlyMap<string, Counts>,
): Promise<void> {
  const lines = [...byNames].map(([key, counts]) => {
    const [isMetered, ...names] = JSON.parse(key) as [boolean, ...string[]];
    return { names, counts, isMetered };
  });
  const batch = { id: crypto.randomUUID(), tenant, lines };
  const byName = (): Promise<void> => onceMore(() => tenantObject(env, tenant).recordUsage(batch));
  // A permit breaks when its object restarts, and one of release 0.1 takes no usage.
  const sent = permit?.recordUsage(batch).catch((error: unknown) => {
    if (isOverloaded(error)) throw error;
    return byName();
  });
  await (sent ?? byName()).catch((error: unknown) => {
    const { requests, tokens } = sumCounts([...byNames.values()]);
    log("usage_lost", { tenant, requests, tokens, cause: describeError(error) });
  });
}

/** Counts requests as they end. Only the Worker knows every ending, since it answers floods itself. */
export class UsageMeter {
  readonly #channel: Channel;
  readonly #lastCountedMs = new Map<string, number>();
  /** The counts that are not yet sent: by tenant, and then by the JSON of a line's kind and names. */
  readonly #batcher = new Batcher<Channel, Counts>({
    delayMs: USAGE_DELAY_MS,
    batchItemsMax: USAGE_LINES_PER_TENANT_MAX,
    itemsMax: USAGE_LINES_MAX,
    merge: addCounts,
    deliver,
  });

  constructor(env: Env) {
    this.#channel = { env };
  }

  /** Whether a request of this tenant that ends now is likely to be alone in its batch. */
  isQuiet(tenant: string): boolean {
    return Date.now() - (this.#lastCountedMs.get(tenant) ?? -Infinity) >= QUIET_MS;
  }

  /**
   * Counts one request. The tenant's object gets it at once on `permit`, or else in a batch a second
   * later. The Monitor gets it in the next report.
   */
  add(entry: UsageEntry, inBackground: InBackground, permit?: PermitStub): void {
    const { tenant, plan } = entry;
    const counts = countsOf(entry);
    const { requests, refused, successes, tokens, spend } = counts;
    if (requests + successes + tokens + spend === 0) return;
    const nowMs = Date.now();
    reporter.addTraffic(tenant, plan, { requests, refused, tokens, spend }, nowMs);
    if (isAnonymous(tenant)) return;
    const isMetered = tokens + spend > 0 || entry.isChargedLater === true;
    const key = JSON.stringify([isMetered, ...namesOf(entry)]);
    const item = entry.isInLedger ? { ...counts, tokens: 0, spend: 0 } : counts;
    setBounded(this.#lastCountedMs, tenant, nowMs, RECENT_TENANTS_MAX);
    if (permit)
      inBackground(
        this.#batcher.deliver({ ...this.#channel, permit }, tenant, new Map([[key, item]])),
      );
    else this.#batcher.add({ destination: tenant, key, item }, this.#channel, inBackground);
  }

  /** Resolves when all that has been counted, for one tenant or for all, is stored. */
  flush(tenant?: string): Promise<void> {
    return this.#batcher.flush(this.#channel, tenant);
  }

  /** Drops what has not been sent, so that it does not bring a deleted tenant back. */
  forget(tenant: string): void {
    this.#batcher.take(tenant);
  }
}
