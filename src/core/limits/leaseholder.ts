import { EdgeLease, QUIET_MS } from "./edge-lease.ts";
import {
  LEASE_FROM_USES_PER_SECOND,
  type LeaseAsk,
  type LeaseDeclined,
  type LeaseEnd,
  type LeaseGrant,
} from "./lease.ts";
import type { Refused } from "./limit-checker.ts";

/** Each request sees the time of its own last I/O, so one may lag behind another. A longer step back is the clock's. */
const CLOCK_LAG_MS_MAX = 100;
/** The shortest time over which a burst is taken for a rate. */
const BURST_MS_MIN = 100;
/** The pauses after failures in a row. An object of 0.1 fails every ask, and is soon left alone. */
const FAILURE_PAUSES_MS = [0, 100, 1000, 10_000, 60_000];

/**
 * One scope's leases in one isolate: it measures the traffic, says when to ask for a lease and when
 * to give it back, and decides requests by it. It makes no calls, and no request waits for it.
 *
 * @example
 * const lease = holder.admit(nowMs);
 * const refused = lease ? undefined : holder.refusal(nowMs); // with neither, ask the object
 * const end = holder.dueEnd(nowMs); // send it
 * const ask = holder.dueAsk(nowMs); // send it, and pass its answer to `receive`
 */
export class Leaseholder {
  readonly #newId: () => string;
  #lease: EdgeLease | undefined;
  /** The latest time that any request has seen. */
  #nowMs = -Infinity;
  #hasClockJumped = false;
  /** The requests so far, each fading with a time constant of a second, which makes it their rate. */
  #perSecond = 0;
  #requestsSinceAsk = 0;
  #requestedAtMs = -Infinity;
  /**
   * Whether the last request came after a pause and found no room here. Its caller may have waited as
   * told, so no ask may overtake it and take the refill.
   */
  #mayHaveWaited = false;
  #askedAtMs = -Infinity;
  #pausedUntilMs = -Infinity;
  #failures = 0;

  constructor(newId: () => string) {
    this.#newId = newId;
  }

  /** Counts a request as traffic. */
  count(clockMs: number): void {
    this.#requestedAtMs = this.#advance(clockMs);
    this.#perSecond++;
    this.#requestsSinceAsk++;
  }

  /** Counts a request, and returns the lease that has admitted it, if one has. */
  admit(clockMs: number): EdgeLease | undefined {
    const hasPaused = this.#advance(clockMs) - this.#requestedAtMs >= QUIET_MS;
    this.count(clockMs);
    const isAdmitted = !this.#hasClockJumped && this.#lease?.use(this.#nowMs);
    this.#mayHaveWaited = hasPaused && !isAdmitted;
    return isAdmitted ? this.#lease : undefined;
  }

  /** Whether `admit` would find room now. It counts nothing. */
  hasRoom(clockMs: number): boolean {
    const nowMs = this.#advance(clockMs);
    return !this.#hasClockJumped && (this.#lease?.hasRoom(nowMs) ?? false);
  }

  /** The refusal for a request that was not admitted, if the scope is rationed. */
  refusal(clockMs: number): Refused | undefined {
    const nowMs = this.#advance(clockMs);
    return this.#hasClockJumped ? undefined : this.#lease?.refusal(nowMs);
  }

  isRationed(clockMs: number): boolean {
    return this.#lease?.isRation(this.#advance(clockMs)) ?? false;
  }

  /** Counts a request and returns true, if all that it would do is get the ration's refusal. */
  refusesAgain(clockMs: number): boolean {
    if (!this.refusal(clockMs) || this.#lease?.isRenewalDue(this.#nowMs)) return false;
    this.count(clockMs);
    return true;
  }

  /** Ends a lease that cannot go on, and returns what to tell the object. */
  dueEnd(clockMs: number): LeaseEnd | undefined {
    const nowMs = this.#advance(clockMs);
    const lease = this.#lease;
    if (!lease) return undefined;
    if (lease.isSilent(nowMs)) return this.#fail(lease);
    const hasExpired = !lease.isAsking && nowMs >= lease.expiresAtMs;
    const isLeaking = lease.isRenewalDue(nowMs) && lease.hasLostSlot(nowMs);
    return hasExpired || isLeaking || this.#hasClockJumped ? this.end(lease) : undefined;
  }

  /** The ask to send now, if any. Call `dueEnd` first. */
  dueAsk(clockMs: number): LeaseAsk | undefined {
    const nowMs = this.#advance(clockMs);
    // Traffic near the threshold must not open and return a lease by turns.
    const isDue = this.#lease
      ? this.#lease.isRenewalDue(nowMs) && this.#perSecond >= LEASE_FROM_USES_PER_SECOND / 2
      : nowMs >= this.#pausedUntilMs && this.#perSecond >= LEASE_FROM_USES_PER_SECOND;
    if (!isDue || this.#mayHaveWaited) return undefined;
    // The fading count takes seconds to catch up with a surge. A chance cluster is none, and to take
    // it for one would make a tenant under its limit seem to be over it.
    const seconds = Math.max(BURST_MS_MIN, nowMs - this.#askedAtMs) / 1000;
    const expected = this.#perSecond * seconds;
    const isSurge = this.#requestsSinceAsk > expected + 2 * Math.sqrt(expected);
    const perSecond = isSurge ? this.#requestsSinceAsk / seconds : this.#perSecond;
    this.#requestsSinceAsk = 0;
    this.#askedAtMs = nowMs;
    this.#lease ??= new EdgeLease(this.#newId());
    return this.#lease.ask(Math.ceil(perSecond), nowMs);
  }

  /** The lease that has made this ask, unless it has ended or has asked again. */
  leaseOf(ask: LeaseAsk): EdgeLease | undefined {
    return this.#lease?.isLastAsk(ask) ? this.#lease : undefined;
  }

  /**
   * Takes the answer to an ask of `lease`, or nothing if the call failed. Returns the end to send,
   * unless the lease goes on.
   */
  receive(
    lease: EdgeLease,
    answer: LeaseGrant | LeaseDeclined | undefined,
    clockMs: number,
  ): LeaseEnd | undefined {
    const nowMs = this.#advance(clockMs);
    // The end may have overtaken the ask, which then took a hold that nobody uses.
    if (lease !== this.#lease) return lease.end();
    if (!answer) {
      // The last grant stands until its term ends, so one lost call need not stop the lease.
      if (this.#failures > 0 || nowMs >= lease.expiresAtMs) return this.#fail(lease);
      this.#failures++;
      lease.askAgain();
      return undefined;
    }
    if (answer.kind === "declined") {
      this.#failures = 0;
      this.#pausedUntilMs = nowMs + answer.retryInMs;
      return this.end(lease);
    }
    // An object that is further away than a term is long can grant nothing of use.
    if (lease.isSilent(nowMs)) return this.#fail(lease);
    this.#failures = 0;
    lease.accept(answer, nowMs);
    return undefined;
  }

  /** Admits no more on a lease, and returns what to tell the object. */
  end(lease: EdgeLease): LeaseEnd {
    if (lease === this.#lease) {
      this.#lease = undefined;
      this.#hasClockJumped = false;
    }
    return lease.end();
  }

  #fail(lease: EdgeLease): LeaseEnd {
    const pauseMs = FAILURE_PAUSES_MS[Math.min(this.#failures++, FAILURE_PAUSES_MS.length - 1)];
    this.#pausedUntilMs = this.#nowMs + (pauseMs ?? 0);
    return this.end(lease);
  }

  /** Moves the time on, and returns it. It goes back only with a clock that has jumped, which voids the lease. */
  #advance(clockMs: number): number {
    const elapsedMs = clockMs - this.#nowMs;
    if (elapsedMs > 0) {
      this.#perSecond *= Math.exp(-elapsedMs / 1000);
      this.#nowMs = clockMs;
    } else if (elapsedMs < -CLOCK_LAG_MS_MAX) {
      this.#hasClockJumped = this.#lease !== undefined;
      this.#pausedUntilMs += elapsedMs;
      this.#askedAtMs += elapsedMs;
      this.#nowMs = clockMs;
    }
    // Only requests renew a ration, so after a pause the limit may have room that it knows nothing of.
    if (this.#nowMs - this.#requestedAtMs >= QUIET_MS) this.#lease?.stopRefusing();
    return this.#nowMs;
  }
}
