import type { EdgeLease, PoolSlot } from "../../core/limits/edge-lease.ts";
import { ADOPT_AFTER_MS, type LeaseAsk } from "../../core/limits/lease.ts";
import type { CountMeter, LimitStatus } from "../../core/limits/limit.ts";
import { isOverloaded } from "../../runtime/objects.ts";
import type { Scope } from "../request/scope.ts";
import type { LeaseCalls } from "./lease-calls.ts";
import { NO_FEEDBACK, type Grant, type LimitRequest } from "./limiter.ts";
import { refuseOnError } from "./on-error.ts";

const ADOPT_RETRY_MS = 500;
/** An overloaded object is left alone for longer, and its callers do not come back together. */
const overloadedPauseMs = (): number => 2 * ADOPT_RETRY_MS * (1 + Math.random());

/**
 * What a lease has granted. Its slot comes from the lease's pool. A request that runs long has the
 * object adopt it, and ends itself if that has not happened by the time that the pool may lapse.
 */
export class LeasedGrant implements Grant {
  readonly kind = "granted";
  readonly delayMs = 0;
  readonly limits: readonly LimitStatus[];
  readonly #lease: EdgeLease;
  readonly #request: LimitRequest;
  readonly #scope: Scope;
  readonly #calls: LeaseCalls;
  /** Absent once the request has left the pool, or if there is none. */
  #slot: PoolSlot | undefined;
  #adopted: Grant | undefined;
  /** The lease's last ask before this use. A later one has reported it. */
  readonly #lastAsk: LeaseAsk | undefined;
  /** When the use was counted. Absent once it has been refunded. */
  #usedAtMs: number | undefined = Date.now();
  #isAdopting = false;
  #isReleased = false;

  constructor(lease: EdgeLease, request: LimitRequest, scope: Scope, calls: LeaseCalls) {
    this.#lease = lease;
    this.#request = request;
    this.#scope = scope;
    this.#calls = calls;
    this.#lastAsk = lease.lastAsk;
    this.#slot = lease.takeSlot(Date.now());
    this.limits = lease.readings(request.descriptor.cost);
    if (!this.#slot) return;
    scope.timers.after(ADOPT_AFTER_MS, () => this.#startAdoption());
    scope.defer(() => this.#giveUp());
  }

  release(meter: CountMeter): Promise<unknown> | undefined {
    const released = this.#adopted?.release(meter);
    if (meter === "concurrent") this.#giveUp();
    return released;
  }

  releaseLeasedSlot(): Promise<unknown> | undefined {
    return this.release("concurrent");
  }

  settle(...settlement: Parameters<Grant["settle"]>): Promise<void> | undefined {
    this.#giveUp();
    const [{ requests }] = settlement;
    const refunded = requests === 0 ? this.#refund() : undefined;
    return this.#adopted?.settle(...settlement) ?? refunded;
  }

  #refund(): Promise<void> | undefined {
    const { descriptor } = this.#request;
    if (!descriptor.isRefundable || this.#usedAtMs === undefined) return undefined;
    const ageMs = Date.now() - this.#usedAtMs;
    this.#usedAtMs = undefined;
    if (this.#lease.takeBack(this.#lastAsk)) return undefined;
    const refunded = this.#calls.refund(descriptor, ageMs);
    this.#scope.waitUntil(refunded);
    return refunded;
  }

  #giveUp(): void {
    this.#isReleased = true;
    // Until `adopt` is answered, the object may yet take the slot out of the pool.
    if (!this.#isAdopting) this.#leavePool();
  }

  #leavePool(): void {
    const end = this.#slot && this.#lease.leave(this.#slot);
    this.#slot = undefined;
    if (end) this.#scope.waitUntil(this.#calls.end(this.#request.descriptor, end, this.#scope));
  }

  #startAdoption(): void {
    if (!this.#slot) return;
    this.#lease.startAdoption(this.#slot);
    this.#scope.timers.after(this.#lease.poolEndsAtMs - Date.now(), () => this.#endIfUnadopted());
    this.#scope.waitUntil(this.#adopt());
  }

  async #adopt(): Promise<void> {
    if (this.#isReleased) return;
    const scope = this.#scope;
    this.#isAdopting = true;
    try {
      const answer = await this.#calls.adopt(this.#request.descriptor, this.#lease.id, scope);
      this.#leavePool();
      if (answer.kind === "refused") {
        if (!this.#isReleased) scope.interrupt("limiter_unavailable");
      } else if (this.#isReleased) void answer.settle({}, NO_FEEDBACK, false);
      else this.#adopted = answer;
    } catch (error) {
      if (this.#isReleased) this.#leavePool();
      else {
        const pauseMs = isOverloaded(error) ? overloadedPauseMs() : ADOPT_RETRY_MS;
        scope.timers.after(pauseMs, () => scope.waitUntil(this.#adopt()));
      }
    } finally {
      this.#isAdopting = false;
    }
  }

  #endIfUnadopted(): void {
    if (this.#adopted || this.#isReleased) return;
    const error = new Error("The tenant's object did not take over the request's slot in time");
    if (!refuseOnError(error, this.#request.admitsOnError, this.#scope)) return;
    this.#scope.interrupt("limiter_unavailable");
  }
}
