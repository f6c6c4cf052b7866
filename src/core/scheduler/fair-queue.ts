import { Heap } from "../../lib/util/heap.ts";

export interface Queued {
  readonly ask: { readonly tenant: string; readonly weight: number };
  /** The item's cost, always above zero. */
  readonly work: number;
  /** The item's place in the order of arrival. */
  readonly serial: number;
}

interface Link<Item> {
  readonly item: Item;
  readonly lane: UpstreamQueue<Item>;
  earlier?: Link<Item>;
  later?: Link<Item>;
}

/** One tenant's waiters, oldest first. It exists only while there are some. */
interface UpstreamQueue<Item> {
  readonly weight: number;
  oldest?: Link<Item>;
  newest?: Link<Item>;
  length: number;
  work: number;
  /** In virtual time, when its oldest waiter's turn began, and when that turn is due. */
  startTag: number;
  finishTag: number;
}

const serialOf = (link: Link<Queued> | undefined): number => link?.item.serial ?? 0;

/**
 * Self-clocked fair queueing (Golestani, 1994) among tenants. Virtual time is the tag last served,
 * and a tenant that turns up starts from there, so idling earns nothing and needs no record.
 * Unlike in the paper, only a lane's oldest waiter has a tag: one that leaves costs its tenant nothing.
 * A lane can be held. It then takes no turns, and counts for nothing in the others' waits.
 */
export class FairQueue<Item extends Queued> {
  readonly #lanes = new Map<string, UpstreamQueue<Item>>();
  readonly #links = new Map<Item, Link<Item>>();
  readonly #byTurn = new Heap<UpstreamQueue<Item>>(
    (a, b) => a.finishTag - b.finishTag || serialOf(a.oldest) - serialOf(b.oldest),
  );
  readonly #byLength = new Heap<UpstreamQueue<Item>>(
    (a, b) => b.length - a.length || serialOf(b.newest) - serialOf(a.newest),
  );
  readonly #held = new Set<UpstreamQueue<Item>>();
  #virtualTime = 0;
  /** The work that waits. Like `#weight`, it leaves out the flows that are held. */
  #work = 0;
  #weight = 0;

  get length(): number {
    return this.#links.size;
  }

  get work(): number {
    return this.#work;
  }

  get next(): Item | undefined {
    return this.#byTurn.first?.oldest?.item;
  }

  /** The newest waiter of the tenant with the most waiting. Among equals, the latest to arrive. */
  get mostExpendable(): Item | undefined {
    return this.#byLength.first?.newest?.item;
  }

  /** The waiters, in order of arrival. */
  items(): MapIterator<Item> {
    return this.#links.keys();
  }

  /** Holds each lane whose turn it is, until there is one whose oldest waiter may go. */
  holdWhile(mustWait: (item: Item) => boolean): void {
    for (;;) {
      const lane = this.#byTurn.first;
      if (!lane?.oldest || !mustWait(lane.oldest.item)) return;
      this.#withdraw(lane);
      this.#held.add(lane);
    }
  }

  /** Lets go of each held lane whose oldest waiter may now go. */
  resumeUnless(mustWait: (item: Item) => boolean): void {
    for (const lane of this.#held) {
      if (!lane.oldest || mustWait(lane.oldest.item)) continue;
      this.#held.delete(lane);
      this.#work += lane.work;
      this.#weight += lane.weight;
      this.#schedule(lane, lane.oldest.item);
    }
  }

  /** At most how much of the present work is served until the tenant's lane is empty, or a held lane's own. */
  workThrough(tenant: string): number {
    const lane = this.#lanes.get(tenant);
    if (!lane || this.#held.has(lane)) return lane?.work ?? 0;
    return Math.min(this.#work, (lane.work / lane.weight) * this.#weight);
  }

  add(item: Item): void {
    const lane = this.#lanes.get(item.ask.tenant) ?? this.#openLane(item);
    const link: Link<Item> = { item, lane, earlier: lane.newest };
    if (lane.newest) lane.newest.later = link;
    else lane.oldest = link;
    lane.newest = link;
    this.#links.set(item, link);
    this.#resize(lane, item, 1);
  }

  /** Removes `next`, and charges its tenant for the turn. */
  serve(item: Item): void {
    const lane = this.#links.get(item)?.lane;
    if (lane) this.#virtualTime = lane.startTag = lane.finishTag;
    this.remove(item);
  }

  remove(item: Item): void {
    const link = this.#links.get(item);
    if (!link) return;
    const { lane, earlier, later } = link;
    if (earlier) earlier.later = later;
    else lane.oldest = later;
    if (later) later.earlier = earlier;
    else lane.newest = earlier;
    this.#links.delete(item);
    this.#resize(lane, item, -1);
  }

  #openLane({ ask: { tenant, weight } }: Item): UpstreamQueue<Item> {
    const lane = { weight, length: 0, work: 0, startTag: this.#virtualTime, finishTag: 0 };
    this.#lanes.set(tenant, lane);
    this.#weight += weight;
    return lane;
  }

  #resize(lane: UpstreamQueue<Item>, item: Item, change: 1 | -1): void {
    lane.length += change;
    lane.work += change * item.work;
    const isHeld = this.#held.has(lane);
    if (!isHeld) this.#work += change * item.work;
    if (!lane.oldest) return this.#closeLane(lane, item.ask.tenant);
    if (!isHeld) this.#schedule(lane, lane.oldest.item);
    this.#byLength.set(lane);
  }

  #schedule(lane: UpstreamQueue<Item>, oldest: Item): void {
    lane.finishTag = Math.max(this.#virtualTime, lane.startTag + oldest.work / lane.weight);
    this.#byTurn.set(lane);
  }

  #withdraw(lane: UpstreamQueue<Item>): void {
    this.#byTurn.delete(lane);
    this.#work -= lane.work;
    this.#weight -= lane.weight;
  }

  #closeLane(lane: UpstreamQueue<Item>, tenant: string): void {
    this.#lanes.delete(tenant);
    this.#byLength.delete(lane);
    if (!this.#held.delete(lane)) this.#withdraw(lane);
    // Rounding errors end with the backlog.
    if (this.#lanes.size === 0) this.#virtualTime = this.#work = this.#weight = 0;
  }
}
