import { setBounded } from "../../lib/util/bounded-map.ts";
import { SLOWDOWN_MS } from "../limits/limit-checker.ts";
import { FadingSum } from "./fading-sum.ts";
import type { Outcome, RefillSignal, SlotRequest } from "./types.ts";

/** The use of a quota from which refills are slowed. */
export const PRESSURE_FROM = 0.8;
const REFILL_FACTOR_MIN = 0.1;
/** How long a figure counts, for a quota whose reset is not known. */
const SIGNAL_LIFETIME_MS = 10_000;
const SIGNAL_LIFETIME_MS_MAX = 86_400_000;
const RECENT_USE_MS = 30_000;
/** How much of the pressure a tenant that uses next to nothing is spared. */
const LIGHT_USER_RELIEF = 0.9;
/**
 * The most tenants whose use is tracked. Beyond it, the tenant seen longest ago is forgotten and
 * counts as a light user.
 */
export const QUOTA_TENANTS_MAX = 1024;
export const QUOTA_MODELS_MAX = 64;

type User = Pick<SlotRequest, "tenant" | "model">;

interface Signal {
  readonly used: number;
  readonly untilMs: number;
}

/** The quotas that some calls share, and who has been using them. */
class SharedQuota {
  signals: readonly Signal[] = [];
  readonly #uses = new Map<string, FadingSum>();
  // All sums fade alike, so the largest can be kept without looking at the others.
  readonly #heaviestUse = new FadingSum(RECENT_USE_MS);

  noteUse(tenant: string, amount: number, nowMs: number): void {
    const use = this.#uses.get(tenant) ?? new FadingSum(RECENT_USE_MS);
    use.add(amount, nowMs);
    setBounded(this.#uses, tenant, use, QUOTA_TENANTS_MAX);
    this.#heaviestUse.add(Math.max(0, use.read(nowMs) - this.#heaviestUse.read(nowMs)), nowMs);
  }

  fullest(nowMs: number): Signal {
    return this.signals.reduce(
      (fullest, signal) =>
        signal.untilMs > nowMs && signal.used > fullest.used ? signal : fullest,
      { used: 0, untilMs: nowMs },
    );
  }

  slowdownOf(tenant: string, nowMs: number): RefillSignal {
    const { used, untilMs } = this.fullest(nowMs);
    const pressure = (used - PRESSURE_FROM) / (1 - PRESSURE_FROM);
    if (pressure <= 0) return { refillFactor: 1 };
    const heaviest = this.#heaviestUse.read(nowMs);
    const heaviness = heaviest > 0 ? (this.#uses.get(tenant)?.read(nowMs) ?? 0) / heaviest : 1;
    const slowing = Math.max(0, pressure - LIGHT_USER_RELIEF * (1 - heaviness));
    return {
      refillFactor: Math.max(REFILL_FACTOR_MIN, 1 - (1 - REFILL_FACTOR_MIN) * slowing),
      slowdownMs: Math.min(SLOWDOWN_MS, untilMs - nowMs),
    };
  }
}

function signalOf(used: number, nowMs: number, resetMs = SIGNAL_LIFETIME_MS): Signal {
  const lifetimeMs = Math.ceil(Math.min(resetMs, SIGNAL_LIFETIME_MS_MAX));
  return { used: Math.min(1, used), untilMs: nowMs + lifetimeMs };
}

/**
 * Turns how full the quotas are into how much each tenant's refill is slowed. The upstream's own
 * rates count for every call, and a provider's headers for the model that was called.
 */
export class QuotaPressure {
  readonly #capacity = new SharedQuota();
  readonly #models = new Map<string, SharedQuota>();

  /** Notes a tenant's use. `amount` may be in any unit, as long as it is always the same. */
  noteUse({ tenant, model = "" }: User, amount: number, nowMs: number): void {
    this.#capacity.noteUse(tenant, amount, nowMs);
    this.#models.get(model)?.noteUse(tenant, amount, nowMs);
  }

  noteCapacityUsed(used: number, nowMs: number): void {
    this.#capacity.signals = [signalOf(used, nowMs)];
  }

  /** Replaces the model's earlier figures. A model is known only once its provider has reported on it. */
  noteHeaders({ model = "" }: User, { quotaUsed, quotas }: Outcome, nowMs: number): void {
    if (quotaUsed === undefined) return;
    const quota = this.#models.get(model) ?? new SharedQuota();
    quota.signals = quotas?.map(({ used, resetMs }) => signalOf(used, nowMs, resetMs)) ?? [
      signalOf(quotaUsed, nowMs),
    ];
    setBounded(this.#models, model, quota, QUOTA_MODELS_MAX);
  }

  /** The fullest of all quotas, from 0 to 1. */
  quotaUsed(nowMs: number): number {
    return Math.max(this.#capacity.fullest(nowMs).used, this.providerUsed(nowMs));
  }

  /** The fullest of the quotas that the provider has reported, from 0 to 1. */
  providerUsed(nowMs: number): number {
    return Math.max(0, ...[...this.#models.values()].map((quota) => quota.fullest(nowMs).used));
  }

  refillFactor(tenant: string, nowMs: number, model?: string): number {
    return this.slowdownOf({ tenant, model }, nowMs).refillFactor;
  }

  slowdownOf({ tenant, model = "" }: User, nowMs: number): RefillSignal {
    const overall = this.#capacity.slowdownOf(tenant, nowMs);
    const own = this.#models.get(model)?.slowdownOf(tenant, nowMs);
    return own && own.refillFactor < overall.refillFactor ? own : overall;
  }
}
