import { DAY_MS } from "../../lib/util/units.ts";
import type { Limit, LimitCost, RateLimit } from "./limit.ts";

/** How long a metered call's hold lives after its admission, or its latest renewal. */
export const HOLD_MS = 30_000;

/** Asks an object to store what a request holds, so that it outlives the request. */
export interface KeepTerms {
  /** The id by which it is renewed and settled. A metered call's is that of its hold. */
  readonly id: string;
  readonly ttlMs: number;
}

/** A limit that a hold can take room in. */
export interface MeteredLimit extends RateLimit {
  readonly meter: "tokens" | "spend";
}

/** What a hold takes of one partition of one limit. It is plain JSON, and outlives the policy. */
export interface HeldAmount extends LimitCost<MeteredLimit> {
  /** The part of a batch's cost that falls to this limit, if it met only some of the calls. */
  readonly share?: readonly [part: number, whole: number];
  readonly allowances?: readonly HeldAmount[];
  /** Where allowances share the cost: what an expiry has charged this limit. */
  readonly paid?: number;
}

export function isMetered(limit: Limit): limit is MeteredLimit {
  return limit.meter === "tokens" || limit.meter === "spend";
}

/** Whether a limit is a budget, which holds a call's worst case. Any other metered limit is a pace. */
export function isBudget(limit: Limit): boolean {
  if (!isMetered(limit) || limit.shadow || limit.rate.algorithm === "leaky-bucket") return false;
  return limit.rate.algorithm === "balance" || limit.rate.period.ms >= DAY_MS;
}

const storedLimits = new WeakMap<MeteredLimit, MeteredLimit>();

/** A limit without the policy's part of it, which is all that is needed to find and charge its counter. */
export function storedLimit(limit: MeteredLimit): MeteredLimit {
  let stored = storedLimits.get(limit);
  if (!stored) {
    const { name, meter, shadow, account, rate } = limit;
    storedLimits.set(limit, (stored = { name, meter, shadow, account, rate }));
  }
  return stored;
}

/** How much of a call's whole cost falls to one of its limits. */
export function partOf(total: number, { share }: HeldAmount): number {
  return share ? Math.ceil(total * (share[0] / share[1])) : total;
}
