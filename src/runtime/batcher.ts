import { sleep } from "../lib/util/sleep.ts";

/** Keeps work running after the response has gone, as `waitUntil` does. */
export type InBackground = (work: Promise<unknown>) => void;

export interface BatcherOptions<Context, Item> {
  /** How long a batch collects items before it is sent. */
  readonly delayMs: number;
  /** The size at which a batch is sent at once. */
  readonly batchItemsMax: number;
  /** The most items in all batches together. At that number, a batch that is added to is sent at once. */
  readonly itemsMax: number;
  /** Adds two items of one key. `sum` belongs to the batcher, and may be changed in place. */
  merge(sum: Item, more: Item): Item;
  /** Sends one batch to its destination. It must not reject. */
  deliver(context: Context, destination: string, items: ReadonlyMap<string, Item>): Promise<void>;
}

interface Batch<Item> {
  readonly items: Map<string, Item>;
  /** When a request opened the batch, and so took on sending it. */
  readonly openedAtMs: number;
}

interface Delivery {
  readonly destination: string;
  readonly startedAtMs: number;
}

/** How late a request may be with its batch before another request sends it instead. */
export const GRACE_MS = 2000;
/** The longest wait for a delivery. One whose request was cancelled never ends. */
export const DELIVERY_MS_MAX = 5000;
const POLL_MS = 2;

/**
 * Sums what an isolate's requests have to report, and sends each destination one call per delay.
 * The request that opens a batch sends it. Requests share values only: a promise or a timer
 * dies with the request that made it.
 */
export class Batcher<Context, Item> {
  readonly #options: BatcherOptions<Context, Item>;
  // The batches and the deliveries are both in order of age.
  readonly #batches = new Map<string, Batch<Item>>();
  readonly #deliveries = new Set<Delivery>();
  #itemCount = 0;

  constructor(options: BatcherOptions<Context, Item>) {
    this.#options = options;
  }

  add(
    { destination, key, item }: { destination: string; key: string; item: Item },
    context: Context,
    inBackground: InBackground,
  ): void {
    const { batchItemsMax, itemsMax } = this.#options;
    const batch = this.#batches.get(destination) ?? {
      items: new Map<string, Item>(),
      openedAtMs: Date.now(),
    };
    const sum = batch.items.get(key);
    batch.items.set(key, sum === undefined ? item : this.#options.merge(sum, item));
    if (sum === undefined) this.#itemCount++;

    const isNew = !this.#batches.has(destination);
    if (isNew) this.#batches.set(destination, batch);
    if (batch.items.size >= batchItemsMax || this.#itemCount >= itemsMax)
      inBackground(this.#send(context, destination));
    else if (isNew) inBackground(this.#sendLater(context, destination, batch));
    this.#sendOrphan(context, inBackground);
  }

  /** Resolves when all that was added before has been delivered: to one destination, or to all. */
  async flush(context: Context, only?: string): Promise<void> {
    const underWay = [...this.#deliveries].filter(
      ({ destination }) => destination === (only ?? destination),
    );
    const destinations = only === undefined ? [...this.#batches.keys()] : [only];
    await Promise.all(destinations.map((destination) => this.#send(context, destination)));
    while (underWay.some((delivery) => this.#isLive(delivery))) await sleep(POLL_MS);
  }

  /** Delivers items at once, apart from any batch. A flush waits for them too. */
  async deliver(
    context: Context,
    destination: string,
    items: ReadonlyMap<string, Item>,
  ): Promise<void> {
    for (const earlier of this.#deliveries) {
      if (this.#isLive(earlier)) break;
      this.#deliveries.delete(earlier);
    }
    const delivery = { destination, startedAtMs: Date.now() };
    this.#deliveries.add(delivery);
    try {
      await this.#options.deliver(context, destination, items);
    } finally {
      this.#deliveries.delete(delivery);
    }
  }

  /** Removes a destination's batch, and returns its items. */
  take(destination: string): ReadonlyMap<string, Item> | undefined {
    const items = this.#batches.get(destination)?.items;
    this.#batches.delete(destination);
    this.#itemCount -= items?.size ?? 0;
    return items;
  }

  async #sendLater(context: Context, destination: string, batch: Batch<Item>): Promise<void> {
    await sleep(this.#options.delayMs);
    if (this.#batches.get(destination) === batch) await this.#send(context, destination);
  }

  /** Sends the oldest batch if its request was cancelled, as its destination may get no more traffic. */
  #sendOrphan(context: Context, inBackground: InBackground): void {
    const [oldest] = this.#batches;
    if (!oldest) return;
    const [destination, { openedAtMs }] = oldest;
    const isLate = Math.abs(Date.now() - openedAtMs) > this.#options.delayMs + GRACE_MS;
    if (isLate) inBackground(this.#send(context, destination));
  }

  async #send(context: Context, destination: string): Promise<void> {
    const items = this.take(destination);
    if (items?.size) await this.deliver(context, destination, items);
  }

  #isLive(delivery: Delivery): boolean {
    return (
      this.#deliveries.has(delivery) &&
      Math.abs(Date.now() - delivery.startedAtMs) < DELIVERY_MS_MAX
    );
  }
}
