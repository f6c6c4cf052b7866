import { Heap } from "../../lib/util/heap.ts";
import { ClassQueue } from "./class-queue.ts";
import type { SlotPool } from "./slot-pool.ts";
import { RETRY_CLASS, type Capacity, type SlotRequest, type TrafficClass } from "./types.ts";
import type { Waiter } from "./waiter.ts";

/** How often a class whose turn it is gives way to reservations, or once per slot if that is more. */
const PASSED_OVER_MIN = 8;

/** The class of every call to an upstream that has no classes. */
const UNQUEUED: TrafficClass = {
  name: "",
  reservedSlots: 0,
  weight: 1,
  queueMax: 0,
  waitMsMax: 0,
  lends: true,
};

interface Contender {
  readonly queue: ClassQueue;
  readonly waiter: Waiter;
  readonly finishTag: number;
}

/** The waiter that goes next. It is not `turn` when it goes ahead on its class's reservation. */
export interface Selection {
  readonly chosen: Contender;
  readonly turn: Contender;
}

/** Every waiter of an upstream, and whose turn it is. Classes take turns as tenants do within one. */
export class Classes {
  /** The queues of the capacity's classes, and then any that it has dropped while they were in use. */
  queues: readonly ClassQueue[] = [];
  #offered: readonly TrafficClass[] = [];
  readonly #pool: SlotPool;
  #byName = new Map<string, ClassQueue>();
  readonly #waiters = new Set<Waiter>();
  readonly #bySupersedeKey = new Map<string, Waiter>();
  readonly #byDeadline = new Heap<Waiter>((a, b) => a.deadlineMs - b.deadlineMs);
  #virtualTime = 0;

  constructor(capacity: Capacity, pool: SlotPool) {
    this.#pool = pool;
    this.resize(capacity);
  }

  /**
   * Takes a new capacity. A class that is dropped keeps its waiters and calls, but takes no more
   * and reserves nothing.
   */
  resize({ classes, slots }: Capacity): void {
    this.#offered = classes.length > 0 ? classes : [UNQUEUED];
    const dropped = this.queues
      .filter((queue) => !this.#isOffered(queue) && this.#isInUse(queue))
      .map(({ trafficClass }) => ({ ...trafficClass, reservedSlots: 0, lends: true }));
    this.queues = [...this.#offered, ...dropped].map((trafficClass) => {
      const queue = this.#byName.get(trafficClass.name) ?? new ClassQueue(trafficClass, slots);
      queue.trafficClass = trafficClass;
      return queue;
    });
    this.#byName = new Map(this.queues.map((queue) => [queue.trafficClass.name, queue]));
  }

  /** The queues that the operator is shown. */
  get listed(): ClassQueue[] {
    return this.queues.filter(
      (queue) =>
        queue.trafficClass.name !== UNQUEUED.name &&
        (this.#isOffered(queue) || this.#isInUse(queue)),
    );
  }

  get waiters(): ReadonlySet<Waiter> {
    return this.#waiters;
  }

  /** The waiter with the earliest deadline. */
  get mostUrgent(): Waiter | undefined {
    return this.#byDeadline.first;
  }

  /** A request's class. One that names a class that is gone takes the lightest. */
  classOf({ className, isRetry }: SlotRequest): TrafficClass {
    const offered = (name: string): TrafficClass | undefined =>
      this.#offered.find((trafficClass) => trafficClass.name === name);
    const named =
      (isRetry ? offered(RETRY_CLASS) : undefined) ?? offered(className ?? UNQUEUED.name);
    if (named) return named;
    const rank = ({ name, weight }: TrafficClass): number =>
      name === RETRY_CLASS ? Infinity : weight;
    return this.#offered.reduce((a, b) => (rank(b) < rank(a) ? b : a));
  }

  queueOf({ className }: Waiter): ClassQueue {
    const queue = this.#byName.get(className);
    if (!queue) throw new Error(`A waiter is in the unknown class ${className}`);
    return queue;
  }

  /** The waiter with the same supersede key. */
  rivalOf({ supersedeKey }: SlotRequest): Waiter | undefined {
    return supersedeKey === undefined ? undefined : this.#bySupersedeKey.get(supersedeKey);
  }

  add(waiter: Waiter): void {
    const queue = this.queueOf(waiter);
    if (queue.length === 0) queue.beginTurn(this.#virtualTime);
    queue.add(waiter);
    this.#waiters.add(waiter);
    this.#byDeadline.set(waiter);
    const { supersedeKey } = waiter.request;
    if (supersedeKey !== undefined) this.#bySupersedeKey.set(supersedeKey, waiter);
  }

  remove(waiter: Waiter): void {
    if (!this.#waiters.delete(waiter)) return;
    this.queueOf(waiter).remove(waiter);
    this.#byDeadline.delete(waiter);
    const { supersedeKey } = waiter.request;
    if (supersedeKey !== undefined) this.#bySupersedeKey.delete(supersedeKey);
    if (this.#waiters.size === 0) this.#virtualTime = 0;
  }

  /**
   * Picks the waiter that goes next. While the waiter whose turn it is does not fit, freed slots
   * pile up for it. Only a class within its reservation may pass, and if it lends, only so often.
   *
   * `isTurnHeld` says that it waits for a rate. Those that pass then take its refill, so together
   * they may take no more than it asks for itself.
   */
  choose(limit: number, isTurnHeld: boolean): Selection | undefined {
    const contenders = this.#contenders();
    const [turn] = contenders;
    if (!turn) return undefined;

    const pool = this.#pool;
    const isStarved = turn.queue.passedOver >= Math.max(PASSED_OVER_MIN, pool.ceiling);
    const owed = contenders.filter(
      ({ queue, waiter }) =>
        waiter.request.slots <= pool.idleReserved(queue.trafficClass, limit) &&
        !(isStarved && queue.trafficClass.lends),
    );
    const claimants = (owed.includes(turn) ? [] : owed)
      .map(({ queue }) => queue.trafficClass)
      .filter(({ lends }) => lends);
    if (!isTurnHeld && pool.fits(turn.waiter, limit, claimants)) return { chosen: turn, turn };
    const workMax = isTurnHeld ? turn.waiter.work - turn.queue.passedByWork : Infinity;
    const chosen = owed.find(
      ({ waiter }) => waiter !== turn.waiter && waiter.work <= workMax && pool.fits(waiter, limit),
    );
    return chosen && { chosen, turn };
  }

  serve({ chosen, turn }: Selection, nowMs: number): void {
    if (chosen === turn) {
      this.#virtualTime = turn.finishTag;
      turn.queue.beginTurn(this.#virtualTime);
    } else {
      turn.queue.passedOver++;
      turn.queue.passedByWork += chosen.waiter.work;
    }
    chosen.queue.serve(chosen.waiter, nowMs);
    this.remove(chosen.waiter);
  }

  #isOffered({ trafficClass }: ClassQueue): boolean {
    return this.#offered.some(({ name }) => name === trafficClass.name);
  }

  #isInUse({ trafficClass, length }: ClassQueue): boolean {
    return length > 0 || this.#pool.usedBy(trafficClass.name) > 0;
  }

  /** Each class's next waiter, in order of turn. */
  #contenders(): Contender[] {
    const contenders: Contender[] = [];
    for (const queue of this.queues) {
      const { next: waiter, trafficClass } = queue;
      if (!waiter) continue;
      const dueTag = queue.startTag + waiter.work / trafficClass.weight;
      contenders.push({ queue, waiter, finishTag: Math.max(this.#virtualTime, dueTag) });
    }
    return contenders.sort(
      (a, b) => a.finishTag - b.finishTag || a.waiter.serial - b.waiter.serial,
    );
  }
}
