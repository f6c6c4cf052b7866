import { setBounded } from "../../lib/util/bounded-map.ts";
import { SECOND_MS } from "../../lib/util/units.ts";
import {
  block,
  ration,
  refillPerSecond,
  ROUND_TRIP_MS,
  type Offer,
  type Supply,
  type Want,
} from "./lease-shares.ts";
import { LEASE_BLOCK_MS, LEASE_MARGIN_MS, LEASE_RENEW_MS, LEASE_TERM_MS } from "./lease.ts";

/** The most partitions whose pressure is remembered. */
const PARTITIONS_MAX = 1024;
/** How long after a refusal a limit counts as short. */
const SHORT_MS = 1000;
/** The traffic from which a limit that has refused is rationed. Below it, the object decides each request. */
const RATION_FROM_PER_SECOND = 200;
/** The traffic that would swamp an object, and the least refill at which that is reason enough to ration. */
const SWAMPING = { perSecond: 2000, refillPerSecond: 100 };
/** From this multiple of the refill, traffic is well above its limit. */
const WELL_ABOVE_FACTOR = 1.25;
/** A limit is fast from this refill, and if it is a window, up to this period. */
const FAST = { refillPerSecond: 10, windowMs: 60_000 };

interface Pressure {
  /** A sum that fades over a second, so about the last second's refusals. */
  refusals: number;
  refusedAtMs: number;
  /** The traffic of the asks that were declined. It fades in the time after which they ask again. */
  declinedPerSecond: number;
  declinedAtMs: number;
  rationedUntilMs: number;
}

function isFast(supply: Supply): boolean {
  const { rate } = supply;
  if (!rate || refillPerSecond(supply) < FAST.refillPerSecond) return false;
  return rate.algorithm === "token-bucket" || rate.period.ms <= FAST.windowMs;
}

/** Decides what a lease gets: a block while there is plenty, and a ration while it is short. */
export class LeaseOffers {
  readonly #pressures = new Map<string, Pressure>();

  noteRefusal(key: string, nowMs: number): void {
    const pressure = this.#pressureOf(key);
    pressure.refusals = recentRefusals(pressure, nowMs) + 1;
    pressure.refusedAtMs = nowMs;
  }

  noteDeclined(key: string, perSecond: number, nowMs: number): void {
    const pressure = this.#pressureOf(key);
    pressure.declinedPerSecond = recentlyDeclined(pressure, nowMs) + perSecond;
    pressure.declinedAtMs = nowMs;
  }

  noteRation(key: string, nowMs: number): void {
    this.#pressureOf(key).rationedUntilMs = nowMs + LEASE_TERM_MS + LEASE_MARGIN_MS;
  }

  isRationed(key: string, nowMs: number): boolean {
    return nowMs < (this.#pressures.get(key)?.rationedUntilMs ?? -Infinity);
  }

  /** Whether a ration was granted just now. If not, the flood may be over, and what rations hold come back. */
  isFlooded(key: string, nowMs: number): boolean {
    return this.isRationed(key, nowMs + LEASE_TERM_MS + LEASE_MARGIN_MS - ROUND_TRIP_MS);
  }

  /** Forgets which limits were short, as a change may have made room. */
  forget(): void {
    this.#pressures.clear();
  }

  /** What one partition offers a lease. Returns nothing if its requests are to ask the object. */
  offer(key: string, supply: Supply, want: Want, nowMs: number): Offer | undefined {
    const { rate, free, held } = supply;
    const pressure = this.#pressures.get(key);
    const hasRefused = pressure !== undefined && Math.abs(nowMs - pressure.refusedAtMs) < SHORT_MS;
    if (!rate) return hasRefused ? undefined : block(supply, want);

    const unleased = pressure
      ? Math.max(recentRefusals(pressure, nowMs), recentlyDeclined(pressure, nowMs))
      : 0;
    const traffic = supply.perSecond + unleased;
    const halfLastsMs = ((free + held) / 2 / traffic) * SECOND_MS;
    if (halfLastsMs >= LEASE_BLOCK_MS) return block(supply, want);

    const refill = refillPerSecond(supply);
    // Only a bucket's blocks can carry traffic that just fits.
    const needsRations = traffic > refill || rate.algorithm !== "token-bucket";
    const isShort = hasRefused || (this.isRationed(key, nowMs) && needsRations);
    // Traffic that is well above the limit will soon be refused anyway, so half as much is enough.
    const swampingPerSecond = SWAMPING.perSecond / (traffic > WELL_ABOVE_FACTOR * refill ? 2 : 1);
    const wouldSwamp =
      traffic >= swampingPerSecond &&
      refill >= SWAMPING.refillPerSecond &&
      halfLastsMs < LEASE_RENEW_MS;
    if (traffic >= RATION_FROM_PER_SECOND && (isShort || wouldSwamp)) {
      if (isFast(supply)) return ration(supply, rate, want);
      // A slow limit is rationed only while it is used up, when every refusal is exact.
      if (free <= 0 && held === 0) return { more: 0, pace: { renewMs: 0, idleMs: 0 } };
    }
    return hasRefused ? undefined : block(supply, want);
  }

  #pressureOf(key: string): Pressure {
    const known = this.#pressures.get(key);
    if (known) return known;
    const pressure = {
      refusals: 0,
      refusedAtMs: -Infinity,
      declinedPerSecond: 0,
      declinedAtMs: -Infinity,
      rationedUntilMs: -Infinity,
    };
    setBounded(this.#pressures, key, pressure, PARTITIONS_MAX);
    return pressure;
  }
}

function recentRefusals({ refusals, refusedAtMs }: Pressure, nowMs: number): number {
  return refusals * Math.exp(-Math.abs(nowMs - refusedAtMs) / SECOND_MS);
}

function recentlyDeclined({ declinedPerSecond, declinedAtMs }: Pressure, nowMs: number): number {
  return declinedPerSecond * Math.exp(-Math.abs(nowMs - declinedAtMs) / LEASE_RENEW_MS);
}
