import type { Shortfall } from "../cost/fit.ts";
import type { Rate } from "./algorithms/counter.ts";

/** The rates that a call meets, which an upstream's capacity can have too. */
export const CALL_METERS = ["requests", "tokens", "spend"] as const;
export const RATE_METERS = [...CALL_METERS, "messages"] as const;
export const COUNT_METERS = ["concurrent", "streams", "jobs"] as const;
export type CallMeter = (typeof CALL_METERS)[number];
export type RateMeter = (typeof RATE_METERS)[number];
export type CountMeter = (typeof COUNT_METERS)[number];
export type Meter = RateMeter | CountMeter;

interface NamedLimit {
  readonly name: string;
  /** Whether it is a shadow limit, which is counted and reported but never refuses. */
  readonly shadow: boolean;
  readonly isPerUser?: boolean;
  /** The name that its counters are stored under, if not `name`. */
  readonly account?: string;
}

export interface RateLimit extends NamedLimit {
  readonly meter: RateMeter;
  readonly rate: Rate;
}

export interface CountLimit extends NamedLimit {
  readonly meter: CountMeter;
  readonly slots: number;
}

export type Limit = RateLimit | CountLimit;

/** The partition of a limit that is not divided. */
export const WHOLE = "";

/** What one request asks of one partition of one limit. */
export interface LimitCost<L extends Limit = Limit> {
  readonly limit: L;
  readonly partition: string;
  readonly amount: number;
  /** The limits that overflow into this one. They pay first, and their own `amount` is 0. */
  readonly allowances?: readonly LimitCost<L>[];
}

/** Where a limit stands for one caller. */
export interface LimitStatus {
  readonly name: string;
  readonly meter: Meter;
  readonly shadow: boolean;
  readonly limit: number;
  readonly remaining: number;
  /** What holds take, which `remaining` leaves out. It and `debt` are absent if both are 0. */
  readonly held?: number;
  /** What was spent beyond the limit, and has yet to be waited off or paid. */
  readonly debt?: number;
  /** Whether another limit of its overflow has more left, so that `remaining` is no reason to slow down. */
  readonly isCovered?: boolean;
  /** The rate's period. Like `refillMs` and `fullMs`, it is absent for counts and balances. */
  readonly periodMs?: number;
  /** The wait until `remaining` grows, or 0 when nothing is spent. */
  readonly refillMs?: number;
  /** The wait until all that is spent has come back. */
  readonly fullMs?: number;
  /** The factor on the refill, while that is slowed. */
  readonly refillFactor?: number;
}

export interface Violation {
  readonly name: string;
  readonly meter: Meter;
  /** The wait until the request would fit. Infinite when waiting cannot help. */
  readonly waitMs: number;
  /** The figures of a budget. */
  readonly shortfall?: Shortfall;
  readonly isBalance?: boolean;
  readonly isPerUser?: boolean;
}

export function isRateMeter(meter: Meter): meter is RateMeter {
  return RATE_METERS.some((known) => known === meter);
}

export function isRateCost(limitCost: LimitCost): limitCost is LimitCost<RateLimit> {
  return "rate" in limitCost.limit;
}

export function isCountCost(limitCost: LimitCost): limitCost is LimitCost<CountLimit> {
  return "slots" in limitCost.limit;
}

/** The most that a limit could ever admit at once. */
export function capacityOf(limit: Limit): number {
  return "rate" in limit ? limit.rate.capacity : limit.slots;
}

export function partitionKey({ limit, partition }: Omit<LimitCost, "amount">): string {
  return `${limitKey(limit)} ${partition}`;
}

/**
 * The key of each limit. A decision looks each key up several times, and a string that is built
 * anew is hashed anew.
 */
const limitKeys = new WeakMap<Limit, string>();

/**
 * The key that a limit's counters are kept under. Spend follows a limit's name and meter, through
 * any change of rate or plan.
 */
export function limitKey(limit: Limit): string {
  let key = limitKeys.get(limit);
  if (key === undefined)
    limitKeys.set(limit, (key = `${limit.meter}:${limit.account ?? limit.name}`));
  return key;
}
