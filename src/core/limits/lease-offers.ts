import { setBounded } from "../../lib/util/bounded-map.ts";
import { SECOND_MS } from "../../lib/util/units.ts";
import type { Rate } from "./algorithms/counter.ts";
import {
  LEASE_BLOCK_MS,
  LEASE_MARGIN_MS,
  LEASE_RENEW_MS,
  LEASE_TERM_MS,
  type Ration,
} from "./lease.ts";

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
/** The longest pause between a ration's renewals, which leaves time to answer within the term. */
const RATION_RENEW_MS_MAX = 350;
/** The usual pause. */
const RATION_RENEW_MS = 100;
/** The shortest pause. */
const RATION_RENEW_MS_MIN = 20;
/** The shortest pause that heavy traffic alone brings about. */
const BUSY_RENEW_MS_MIN = 25;
/** How often all empty rations together call the object. */
const IDLE_CALLS_PER_SECOND = 400;
/** What a call from an isolate to the object is assumed to take. */
const ROUND_TRIP_MS = 50;
/** The requests, admitted or refused, that are worth one renewal. */
const USES_PER_RENEWAL = 20;
/** How much of what a window has left its rations take, while the traffic fits. */
const SHARE_OF_LEFT = { fixed: 0.4, sliding: 0.7 };
/** However little a bucket has free, its rations are shares of what it refills in this many pauses. */
const REFILL_PAUSES = 1.5;
/** A turn is the time for which a window serves one lease. A period has at most this many. */
const TURNS_PER_PERIOD_MAX = { fixed: 25, sliding: 50 };
/** How much longer a turn gets with each lease that is served. */
const TURN_MS_PER_LEASE = 1.3;
/** The turns of traffic in a window's ration: the least while the traffic fits, and in a flood of a fixed window. */
const RATION_TURNS = { fittingMin: 0.4, fixedFlood: 3 };
/** While the traffic fits, a ration is renewed early only once it is down to one of this many parts. */
const EARLY_RENEWAL_PARTS = 3;
/**
 * How steeply a flooded sliding window's terms follow the share of the traffic that it serves. As that
 * share falls, the spare uses for a renewal's trip shrink, and the wait of an empty ration grows.
 */
const FLOOD_EXPONENTS = { spare: 3, idle: 1.5 };

/** One partition of a limit, as an ask finds it. Amounts are in uses of the lease that asks. */
export interface Supply {
  /** Absent for slots. */
  readonly rate?: Rate;
  /** What one use takes. */
  readonly cost: number;
  readonly free: number;
  /** What all leases hold. What a restart has left is as good as spent, and not among it. */
  readonly held: number;
  /** The traffic of all leases, and their number. Both include the one that asks. */
  readonly perSecond: number;
  readonly leases: number;
}

export interface Want {
  /** What the lease still has. */
  readonly rest: number;
  /** What it would like to have. */
  readonly wanted: number;
  readonly perSecond: number;
}

export interface Offer {
  /** What the lease may have on top of its rest. */
  readonly more: number;
  /** Set for a ration. */
  readonly pace?: Pace;
}

/** When to renew a ration, and when at the soonest if nothing was left for it. */
export interface Pace extends Pick<Ration, "renewAtRest" | "fits"> {
  readonly renewMs: number;
  readonly idleMs: number;
}

/** A ration's pace, and the uses that it should have. */
interface Terms extends Pace {
  readonly share: number;
}

interface Pressure {
  /** A sum that fades over a second, so about the last second's refusals. */
  refusals: number;
  refusedAtMs: number;
  /** The traffic of the asks that were declined. It fades in the time after which they ask again. */
  declinedPerSecond: number;
  declinedAtMs: number;
  rationedUntilMs: number;
}

const clamp = (value: number, least: number, most: number): number =>
  Math.max(least, Math.min(value, most));

function refillPerSecond({ rate, cost }: Supply): number {
  return rate && rate.period.ms > 0 ? (rate.amount * SECOND_MS) / rate.period.ms / cost : 0;
}

function isFast(supply: Supply): boolean {
  const { rate } = supply;
  if (!rate || refillPerSecond(supply) < FAST.refillPerSecond) return false;
  return rate.algorithm === "token-bucket" || rate.period.ms <= FAST.windowMs;
}

/** All leases together take at most half of what is left, and share that by their traffic. */
function block({ free, held, perSecond }: Supply, want: Want): Offer {
  const half = Math.floor((free + held) / 2);
  const share = Math.ceil((half * want.perSecond) / perSecond);
  return { more: Math.max(0, Math.min(Math.min(want.wanted, share) - want.rest, half - held)) };
}

/** The uses that a lease's traffic makes in some time. */
const usesIn = (ms: number, { perSecond }: Want): number => (perSecond * ms) / SECOND_MS;

/** How long an empty ration waits. It grows with the leases, so that their calls together do not. */
const idleMsOf = ({ leases }: Supply): number =>
  Math.min(leases * (SECOND_MS / IDLE_CALLS_PER_SECOND), RATION_RENEW_MS_MAX);

function bucketTerms(supply: Supply, rate: Rate, want: Want): Terms {
  const { free, perSecond, cost } = supply;
  const [refill, idleMs] = [refillPerSecond(supply), idleMsOf(supply)];
  // What is held does not refill, so a small bucket must go round sooner.
  const halfBucketMs = ((rate.capacity / cost / refill) * SECOND_MS) / 2;
  // The sooner a use is charged the sooner it refills, so heavy traffic reports more often.
  const worthMs = clamp(
    (USES_PER_RENEWAL * SECOND_MS) / want.perSecond,
    BUSY_RENEW_MS_MIN,
    RATION_RENEW_MS,
  );
  const renewMs = clamp(
    halfBucketMs,
    Math.max(RATION_RENEW_MS_MIN, idleMs / 2),
    Math.max(worthMs, idleMs),
  );
  const supplied = Math.max(free, (REFILL_PAUSES * refill * renewMs) / SECOND_MS);
  const wanted = usesIn(2 * renewMs + ROUND_TRIP_MS, want);
  const share = Math.min(wanted, (supplied * want.perSecond) / perSecond);
  return { share, renewMs, idleMs: Math.max(renewMs, idleMs) };
}

/** A window loses the time from a grant to its report. So few leases are served, in full and briefly. */
function windowTerms(supply: Supply, rate: Rate, want: Want): Terms {
  const { free, held, leases, perSecond } = supply;
  const kind = rate.algorithm === "fixed-window" ? "fixed" : "sliding";
  const servedShare = Math.min(1, refillPerSecond(supply) / perSecond);
  const leastMs = Math.max(RATION_RENEW_MS_MIN, rate.period.ms / TURNS_PER_PERIOD_MAX[kind]);
  const turnMs = Math.min(
    Math.max(leases * servedShare * TURN_MS_PER_LEASE, leastMs),
    LEASE_RENEW_MS,
  );
  const renewMs = Math.min(2 * turnMs, LEASE_RENEW_MS);
  const trafficShare = want.perSecond / perSecond;
  if (servedShare === 1) {
    // Only holds can leave traffic that fits without room, so they shrink with what is left. What
    // they have not used at the end of a fixed window is lost, so there they take less.
    const fair = SHARE_OF_LEFT[kind] * (free + held) * trafficShare;
    const least = usesIn(RATION_TURNS.fittingMin * turnMs, want);
    const share = clamp(fair, least, usesIn(renewMs + ROUND_TRIP_MS, want));
    const renewAtRest = Math.floor(
      Math.min(usesIn(ROUND_TRIP_MS, want), share / EARLY_RENEWAL_PARTS),
    );
    return { share, renewMs, idleMs: turnMs, renewAtRest, fits: true };
  }
  if (kind === "fixed") {
    // The flood uses the window up long before its end, so rations can be generous.
    const share = usesIn(RATION_TURNS.fixedFlood * turnMs + ROUND_TRIP_MS, want);
    return { share, renewMs: turnMs, idleMs: Math.max(turnMs, idleMsOf(supply)) };
  }
  // Room comes back in the lumps in which it was used, and is lost for as long as it lies free. So
  // spare room covers the renewal's trip, and the more leases it takes to use a lump, the sooner they ask.
  const tripUses = usesIn(ROUND_TRIP_MS / 2, want);
  const spareMin = tripUses * servedShare ** FLOOD_EXPONENTS.spare;
  const renewAtRest = Math.round(clamp(free * trafficShare, spareMin, tripUses));
  const idleMs = Math.max(turnMs, idleMsOf(supply) * (1 - servedShare) ** FLOOD_EXPONENTS.idle);
  return {
    share: Math.max(1, Math.round(usesIn(turnMs, want))) + renewAtRest,
    renewMs,
    idleMs,
    renewAtRest,
  };
}

/** Shares out all that is free. Renewals slow down as leases grow in number, to spare the object. */
function ration(supply: Supply, rate: Rate, want: Want): Offer {
  const termsOf = rate.algorithm === "token-bucket" ? bucketTerms : windowTerms;
  const { share, renewMs, idleMs, ...early } = termsOf(supply, rate, want);
  return {
    more: clamp(Math.ceil(share) - want.rest, 0, Math.max(0, supply.free)),
    pace: { ...early, renewMs: Math.ceil(renewMs), idleMs: Math.ceil(idleMs) },
  };
}

/** When a ration is to be renewed. One that is empty waits for the limit, which has room in `waitMs`. */
export function renewalOf(pace: Pace, rest: number, waitMs: number): Omit<Ration, "refused"> {
  const { renewMs, idleMs, ...early } = pace;
  if (rest > 0) return { ...early, renewInMs: renewMs };
  return { renewInMs: clamp(waitMs, idleMs, RATION_RENEW_MS_MAX) };
}

/** Decides how much of a limit a lease gets: a block while there is plenty, and a ration while it is short. */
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
