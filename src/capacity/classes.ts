import type { Bid } from "./bid.ts";
import { ClassQueue } from "./class-queue.ts";
import { Heap } from "./heap.ts";
import type { SlotPool } from "./slot-pool.ts";
import { RETRY_CLASS, type Ask, type Capacity, type TrafficClass } from "./terms.ts";

/** A class whose turn it is gives way to reservations this often, or once per slot if that is more. */
const PASSED_OVER_MIN = 8;

/** Stands in where an upstream has no classes. */
const UNQUEUED: TrafficClass = {
  name: "",
  reservedSlots: 0,
  weight: 1,
  queueMax: 0,
  waitMsMax: 0,
  lends: true,
};

interface Standing {
  readonly queue: ClassQueue;
  /** In virtual time, when its present turn began. */
  startTag: number;
  /** How often, and by how much work, it has been passed in its present turn. */
  passedOver: number;
  passedByWork: number;
}

interface Contender {
  readonly standing: Standing;
  readonly bid: Bid;
  readonly finishTag: number;
}

/** The waiter that goes next. It is not `turn` when it goes ahead on its class's reservation. */
export interface Choice {
  readonly chosen: Contender;
  readonly turn: Contender;
}

/** Every waiter of an upstream, and whose turn it is. Classes take turns as tenants do within one. */
export class Classes {
  /** Those of the capacity, and then any that it has dropped while they were in use. */
  queues: readonly ClassQueue[] = [];
  #offered: readonly TrafficClass[] = [];
  readonly #pool: SlotPool;
  readonly #standings = new Map<string, Standing>();
  readonly #waiters = new Set<Bid>();
  readonly #bySupersedeKey = new Map<string, Bid>();
  readonly #byDeadline = new Heap<Bid>((a, b) => a.deadlineMs - b.deadlineMs);
  #virtualTime = 0;

  constructor(capacity: Capacity, pool: SlotPool) {
    this.#pool = pool;
    this.resize(capacity);
  }

  /** A class that is dropped keeps its waiters and calls, but takes no more and reserves nothing. */
  resize({ classes, slots }: Capacity): void {
    this.#offered = classes.length > 0 ? classes : [UNQUEUED];
    const dropped = this.queues
      .filter((queue) => !this.#isOffered(queue) && this.#isInUse(queue))
      .map(({ terms }) => ({ ...terms, reservedSlots: 0, lends: true }));
    const before = new Map(this.#standings);
    this.#standings.clear();
    this.queues = [...this.#offered, ...dropped].map((terms) => {
      const standing = before.get(terms.name) ?? {
        queue: new ClassQueue(terms, slots),
        startTag: 0,
        passedOver: 0,
        passedByWork: 0,
      };
      standing.queue.terms = terms;
      this.#standings.set(terms.name, standing);
      return standing.queue;
    });
  }

  /** The queues that the operator is shown. */
  get listed(): ClassQueue[] {
    return this.queues.filter(
      (queue) =>
        queue.terms.name !== UNQUEUED.name && (this.#isOffered(queue) || this.#isInUse(queue)),
    );
  }

  get waiters(): ReadonlySet<Bid> {
    return this.#waiters;
  }

  /** The waiter with the earliest deadline. */
  get mostUrgent(): Bid | undefined {
    return this.#byDeadline.first;
  }

  /** An ask that names a class that is gone takes the lightest. */
  classOf({ className, isRetry }: Ask): TrafficClass {
    const offered = (name: string): TrafficClass | undefined =>
      this.#offered.find((terms) => terms.name === name);
    const named =
      (isRetry ? offered(RETRY_CLASS) : undefined) ?? offered(className ?? UNQUEUED.name);
    if (named) return named;
    const rank = ({ name, weight }: TrafficClass): number =>
      name === RETRY_CLASS ? Infinity : weight;
    return this.#offered.reduce((a, b) => (rank(b) < rank(a) ? b : a));
  }

  queueOf(bid: Bid): ClassQueue {
    return this.#standingOf(bid).queue;
  }

  /** The waiter with the same supersede key. */
  rivalOf({ supersedeKey }: Ask): Bid | undefined {
    return supersedeKey === undefined ? undefined : this.#bySupersedeKey.get(supersedeKey);
  }

  add(bid: Bid): void {
    const standing = this.#standingOf(bid);
    if (standing.queue.length === 0) this.#beginTurn(standing);
    standing.queue.add(bid);
    this.#waiters.add(bid);
    this.#byDeadline.set(bid);
    const { supersedeKey } = bid.ask;
    if (supersedeKey !== undefined) this.#bySupersedeKey.set(supersedeKey, bid);
  }

  remove(bid: Bid): void {
    if (!this.#waiters.delete(bid)) return;
    this.queueOf(bid).remove(bid);
    this.#byDeadline.delete(bid);
    const { supersedeKey } = bid.ask;
    if (supersedeKey !== undefined) this.#bySupersedeKey.delete(supersedeKey);
    if (this.#waiters.size === 0) this.#virtualTime = 0;
  }

  /**
   * While the waiter whose turn it is does not fit, freed slots pile up for it. Only a class within
   * its reservation may pass, and if it lends, only so often.
   *
   * `isTurnHeld` says that it waits for a rate. Those that pass then take its refill, so together
   * they may take no more than it asks for itself.
   */
  choose(limit: number, isTurnHeld: boolean): Choice | undefined {
    const contenders = this.#contenders();
    const [turn] = contenders;
    if (!turn) return undefined;

    const pool = this.#pool;
    const isStarved = turn.standing.passedOver >= Math.max(PASSED_OVER_MIN, pool.ceiling);
    const owed = contenders.filter(
      ({ standing: { queue }, bid }) =>
        bid.ask.slots <= pool.idleReserved(queue.terms, limit) && !(isStarved && queue.terms.lends),
    );
    const claimants = (owed.includes(turn) ? [] : owed)
      .map(({ standing }) => standing.queue.terms)
      .filter(({ lends }) => lends);
    if (!isTurnHeld && pool.fits(turn.bid, limit, claimants)) return { chosen: turn, turn };
    const workMax = isTurnHeld ? turn.bid.work - turn.standing.passedByWork : Infinity;
    const chosen = owed.find(
      ({ bid }) => bid !== turn.bid && bid.work <= workMax && pool.fits(bid, limit),
    );
    return chosen && { chosen, turn };
  }

  serve({ chosen, turn }: Choice, nowMs: number): void {
    if (chosen === turn) {
      this.#virtualTime = turn.finishTag;
      this.#beginTurn(turn.standing);
    } else {
      turn.standing.passedOver++;
      turn.standing.passedByWork += chosen.bid.work;
    }
    chosen.standing.queue.serve(chosen.bid, nowMs);
    this.remove(chosen.bid);
  }

  #isOffered({ terms }: ClassQueue): boolean {
    return this.#offered.some(({ name }) => name === terms.name);
  }

  #isInUse({ terms, length }: ClassQueue): boolean {
    return length > 0 || this.#pool.usedBy(terms.name) > 0;
  }

  #beginTurn(standing: Standing): void {
    standing.startTag = this.#virtualTime;
    standing.passedOver = standing.passedByWork = 0;
  }

  /** Each class's next waiter, in order of turn. */
  #contenders(): Contender[] {
    const contenders: Contender[] = [];
    for (const standing of this.#standings.values()) {
      const { next: bid, terms } = standing.queue;
      if (!bid) continue;
      const dueTag = standing.startTag + bid.work / terms.weight;
      contenders.push({ standing, bid, finishTag: Math.max(this.#virtualTime, dueTag) });
    }
    return contenders.sort((a, b) => a.finishTag - b.finishTag || a.bid.serial - b.bid.serial);
  }

  #standingOf({ className }: Bid): Standing {
    const standing = this.#standings.get(className);
    if (!standing) throw new Error(`A bid is in the unknown class ${className}`);
    return standing;
  }
}
