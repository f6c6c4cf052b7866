/* How much of a limit a block or a ration takes, and when a ration is renewed. */
import { SECOND_MS } from "../../lib/util/units.ts";
import type { Rate } from "./algorithms/counter.ts";
import { LEASE_RENEW_MS, type Ration } from "./lease.ts";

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
export const ROUND_TRIP_MS = 50;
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

const clamp = (value: number, least: number, most: number): number =>
  Math.max(least, Math.min(value, most));

export function refillPerSecond({ rate, cost }: Supply): number {
  return rate && rate.period.ms > 0 ? (rate.amount * SECOND_MS) / rate.period.ms / cost : 0;
}

/** All leases together take at most half of what is left, and share that by their traffic. */
export function block({ free, held, perSecond }: Supply, want: Want): Offer {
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
export function ration(supply: Supply, rate: Rate, want: Want): Offer {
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
