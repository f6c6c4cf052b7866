import { Heap } from "../../lib/util/heap.ts";

export interface Queued {
  readonly request: { readonly tenant: string; readonly weight: number };
  /** The item's cost, always above zero. */
  readonly work: number;
  /** The item's place in the order of arrival. */
  readonly serial: number;
}

interface Link<Item> {
  readonly item: Item;
  readonly flow: Flow<Item>;
  earlier?: Link<Item>;
  later?: Link<Item>;
}

/** One tenant's waiters, oldest first. It exists only while there are some. */
interface Flow<Item> {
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
 * Unlike in the paper, only a flow's oldest waiter has a tag: one that leaves costs its tenant nothing.
 * A flow can be held. It then takes no turns, and counts for nothing in the others' waits.
 */
export class FairQueue<Item extends Queued> {
  readonly #flows = new Map<string, Flow<Item>>();
  readonly #links = new Map<Item, Link<Item>>();
  readonly #byTurn = new Heap<Flow<Item>>(
    (a, b) => a.finishTag - b.finishTag || serialOf(a.oldest) - serialOf(b.oldest),
  );
  readonly #byLength = new Heap<Flow<Item>>(
    (a, b) => b.length - a.length || serialOf(b.newest) - serialOf(a.newest),
  );
  readonly #held = new Set<Flow<Item>>();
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

  /** Holds each flow whose turn it is, until there is one whose oldest waiter may go. */
  holdWhile(mustWait: (item: Item) => boolean): void {
    for (;;) {
      const flow = this.#byTurn.first;
      if (!flow?.oldest || !mustWait(flow.oldest.item)) return;
      this.#withdraw(flow);
      this.#held.add(flow);
    }
  }

  /** Lets go of each held flow whose oldest waiter may now go. */
  resumeUnless(mustWait: (item: Item) => boolean): void {
    for (const flow of this.#held) {
      if (!flow.oldest || mustWait(flow.oldest.item)) continue;
      this.#held.delete(flow);
      this.#work += flow.work;
      this.#weight += flow.weight;
      this.#schedule(flow, flow.oldest.item);
    }
  }

  /** At most how much of the present work is served until the tenant's flow is empty, or a held flow's own. */
  workThrough(tenant: string): number {
    const flow = this.#flows.get(tenant);
    if (!flow || this.#held.has(flow)) return flow?.work ?? 0;
    return Math.min(this.#work, (flow.work / flow.weight) * this.#weight);
  }

  add(item: Item): void {
    const flow = this.#flows.get(item.request.tenant) ?? this.#openFlow(item);
    const link: Link<Item> = { item, flow, earlier: flow.newest };
    if (flow.newest) flow.newest.later = link;
    else flow.oldest = link;
    flow.newest = link;
    this.#links.set(item, link);
    this.#resize(flow, item, 1);
  }

  /** Removes `next`, and charges its tenant for the turn. */
  serve(item: Item): void {
    const flow = this.#links.get(item)?.flow;
    if (flow) this.#virtualTime = flow.startTag = flow.finishTag;
    this.remove(item);
  }

  remove(item: Item): void {
    const link = this.#links.get(item);
    if (!link) return;
    const { flow, earlier, later } = link;
    if (earlier) earlier.later = later;
    else flow.oldest = later;
    if (later) later.earlier = earlier;
    else flow.newest = earlier;
    this.#links.delete(item);
    this.#resize(flow, item, -1);
  }

  #openFlow({ request: { tenant, weight } }: Item): Flow<Item> {
    const flow = { weight, length: 0, work: 0, startTag: this.#virtualTime, finishTag: 0 };
    this.#flows.set(tenant, flow);
    this.#weight += weight;
    return flow;
  }

  #resize(flow: Flow<Item>, item: Item, change: 1 | -1): void {
    flow.length += change;
    flow.work += change * item.work;
    const isHeld = this.#held.has(flow);
    if (!isHeld) this.#work += change * item.work;
    if (!flow.oldest) return this.#closeFlow(flow, item.request.tenant);
    if (!isHeld) this.#schedule(flow, flow.oldest.item);
    this.#byLength.set(flow);
  }

  #schedule(flow: Flow<Item>, oldest: Item): void {
    flow.finishTag = Math.max(this.#virtualTime, flow.startTag + oldest.work / flow.weight);
    this.#byTurn.set(flow);
  }

  #withdraw(flow: Flow<Item>): void {
    this.#byTurn.delete(flow);
    this.#work -= flow.work;
    this.#weight -= flow.weight;
  }

  #closeFlow(flow: Flow<Item>, tenant: string): void {
    this.#flows.delete(tenant);
    this.#byLength.delete(flow);
    if (!this.#held.delete(flow)) this.#withdraw(flow);
    // Rounding errors end with the backlog.
    if (this.#flows.size === 0) this.#virtualTime = this.#work = this.#weight = 0;
  }
}
