import { DrainRate } from "./drain-rate.ts";
import { FairQueue } from "./fair-queue.ts";
import { RETRY_CLASS, type TrafficClass } from "./types.ts";
import type { Waiter } from "./waiter.ts";

/** The waiters of one class: first attempts, and below them retries. */
export class ClassQueue {
  trafficClass: TrafficClass;
  drain: DrainRate;
  /** In virtual time, when its present turn began. */
  startTag = 0;
  /** How often, and by how much work, it has been passed in its present turn. */
  passedOver = 0;
  passedByWork = 0;
  readonly #upper = new FairQueue<Waiter>();
  readonly #lower = new FairQueue<Waiter>();

  constructor(trafficClass: TrafficClass, slots: number | undefined) {
    this.trafficClass = trafficClass;
    this.drain = new DrainRate(slots ?? 0);
  }

  get length(): number {
    return this.#upper.length + this.#lower.length;
  }

  get next(): Waiter | undefined {
    return this.#upper.next ?? this.#lower.next;
  }

  /** The waiter that must go, if the queue is over its bound. */
  get overflow(): Waiter | undefined {
    if (this.length <= this.trafficClass.queueMax) return undefined;
    return this.#lower.mostExpendable ?? this.#upper.mostExpendable;
  }

  /** Resets the drain rate, as the pace under another capacity predicts nothing. */
  forgetPace(slots: number | undefined): void {
    this.drain = new DrainRate(slots ?? 0);
  }

  beginTurn(virtualTime: number): void {
    this.startTag = virtualTime;
    this.passedOver = this.passedByWork = 0;
  }

  holdWhile(mustWait: (waiter: Waiter) => boolean): void {
    this.#upper.holdWhile(mustWait);
    this.#lower.holdWhile(mustWait);
  }

  resumeUnless(mustWait: (waiter: Waiter) => boolean): void {
    this.#upper.resumeUnless(mustWait);
    this.#lower.resumeUnless(mustWait);
  }

  add(waiter: Waiter): void {
    this.#tierOf(waiter).add(waiter);
  }

  remove(waiter: Waiter): void {
    this.#tierOf(waiter).remove(waiter);
  }

  serve(waiter: Waiter, nowMs: number): void {
    this.#tierOf(waiter).serve(waiter);
    this.drain.noteGrant(waiter.work, nowMs);
  }

  /** How long until all that the waiter's tenant has waiting is served, if that is known. */
  predictWaitMs(waiter: Waiter, nowMs: number): number | undefined {
    const tier = this.#tierOf(waiter);
    const above = tier === this.#lower ? this.#upper.work : 0;
    return this.drain.drainMs(above + tier.workThrough(waiter.request.tenant), nowMs);
  }

  /** How long until the queue is empty, if that is known. */
  predictDrainMs(nowMs: number): number | undefined {
    return this.drain.drainMs(this.#upper.work + this.#lower.work, nowMs);
  }

  oldestWaitMs(nowMs: number): number {
    const waitsMs = [this.#upper, this.#lower].map(
      (tier) => nowMs - (tier.items().next().value?.arrivedAtMs ?? nowMs),
    );
    return Math.max(0, ...waitsMs);
  }

  #tierOf({ request }: Waiter): FairQueue<Waiter> {
    return request.isRetry && this.trafficClass.name !== RETRY_CLASS ? this.#lower : this.#upper;
  }
}
