/*
 * The lease protocol, by which an isolate admits requests without a call to their object.
 *
 * A lease is for one scope: requests that cost the same limits the same. It counts uses, and one use
 * is one such request. The object holds their room, which does not refill, and charges each use when
 * it is reported. A lease that runs out unreported is charged whole.
 *
 * Every count is a running total over the lease's life, so a call may be lost, repeated or late.
 * Every time is a duration, so the two clocks need not agree.
 */
import type { Refused } from "./limit-checker.ts";
import type { LimitStatus } from "./limit.ts";

/** The longest term. The isolate counts it from sending its call, and the object from answering. */
export const LEASE_TERM_MS = 500;
/** How much longer the object keeps a hold. It covers an isolate's clock, which stands still between I/O. */
export const LEASE_MARGIN_MS = 250;
/** When an isolate renews a lease, unless half of its block goes sooner. */
export const LEASE_RENEW_MS = 250;
/** How much of its traffic an isolate asks for at once. */
export const LEASE_BLOCK_MS = 750;
/** The least traffic of one scope in one isolate that is worth a lease. */
export const LEASE_FROM_USES_PER_SECOND = 20;
/** How long a request runs on a slot of a lease's pool before it calls `adopt`. */
export const ADOPT_AFTER_MS = 500;
/** How long after its term a pool lasts, unless it is returned. A request that is not adopted by then must end. */
export const POOL_KEPT_MS = 5000;

/** Opens or renews a lease. An isolate heeds only the answer to its last ask for a lease. */
export interface LeaseAsk {
  /** The isolate chooses it, and never uses it again once the lease has ended. */
  readonly id: string;
  /** Whether the lease has had a grant. An object that has since restarted, or let it run out, declines. */
  readonly isRenewal: boolean;
  /** The uses so far. */
  readonly used: number;
  /** The total that `granted` should reach: `used` and the next block. */
  readonly wanted: number;
  /** The total that `slots` should reach: the pool that is wanted, and every `adopt` sent so far. */
  readonly slots: number;
  /** The scope's traffic in this isolate, whether admitted or refused. */
  readonly perSecond: number;
}

/** The terms of a lease on a limit that is short. The isolate refuses what `granted` does not cover. */
export interface Ration {
  /** When to renew, from the answer's arrival. Without `renewAtRest` no sooner, even if all is used. */
  readonly renewInMs: number;
  /** Renew as soon as only this many uses are left, as a window loses the time until they are reported. */
  readonly renewAtRest?: number;
  /** Whether the traffic fits the limit. What `granted` does not cover then goes to the object. */
  readonly fits?: boolean;
  /** The refusal to give. Its waits count from the answer's arrival, and are at least `renewInMs`. */
  readonly refused: Refused;
}

export interface LeaseGrant {
  readonly kind: "leased";
  /** The total that `used` may reach. It never falls. */
  readonly granted: number;
  /**
   * The total of slots, which never falls. A request takes one while it runs, and keeps it for good
   * by calling `adopt`, whatever the answer. Absent if no limit counts the scope's requests in flight.
   */
  readonly slots?: number;
  /** The term, from when the ask was sent. It replaces the one before. */
  readonly forMs: number;
  /** Where the limits stand. `remaining` leaves out every hold, so the isolate adds its own rest. */
  readonly readings: LimitStatus[];
  readonly ration?: Ration;
}

/** No grant. An isolate that has the lease stops using it, and sends its `LeaseEnd` at once. */
export interface LeaseDeclined {
  readonly kind: "declined";
  /** When to ask for a new lease. A refusal is no reason to wait longer, as only an ask can get a ration. */
  readonly retryInMs: number;
}

/** Returns a lease. The isolate admits nothing on it from the moment that it sends this. */
export interface LeaseEnd {
  readonly id: string;
  readonly used: number;
  /**
   * The requests that still run on the pool, which shrinks to that many. One whose `adopt` is under
   * way counts until that is answered, even if it has ended. Send the end again when none is left.
   */
  readonly running: number;
}
