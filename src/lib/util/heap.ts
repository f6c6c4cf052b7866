/** A binary heap that can also move or remove any item in logarithmic time. */
export class Heap<Item> {
  readonly #items: Item[] = [];
  readonly #places = new Map<Item, number>();
  readonly #compare: (a: Item, b: Item) => number;

  constructor(compare: (a: Item, b: Item) => number) {
    this.#compare = compare;
  }

  get first(): Item | undefined {
    return this.#items[0];
  }

  /** Adds the item, or moves it after its key has changed. */
  set(item: Item): void {
    this.#settle(item, this.#places.get(item) ?? this.#items.length);
  }

  delete(item: Item): void {
    const place = this.#places.get(item);
    if (place === undefined) return;
    this.#places.delete(item);
    const last = this.#items.pop();
    if (last !== undefined && last !== item) this.#settle(last, place);
  }

  #settle(item: Item, from: number): void {
    let place = from;
    while (place > 0) {
      const above = (place - 1) >> 1;
      const parent = this.#items[above];
      if (parent === undefined || this.#compare(parent, item) <= 0) break;
      this.#put(parent, place);
      place = above;
    }
    while (place >= from) {
      const below = this.#lesserChild(place);
      const child = this.#items[below];
      if (child === undefined || this.#compare(item, child) <= 0) break;
      this.#put(child, place);
      place = below;
    }
    this.#put(item, place);
  }

  #lesserChild(place: number): number {
    const first = 2 * place + 1;
    const left = this.#items[first];
    const right = this.#items[first + 1];
    if (left === undefined || right === undefined) return first;
    return this.#compare(right, left) < 0 ? first + 1 : first;
  }

  #put(item: Item, place: number): void {
    this.#items[place] = item;
    this.#places.set(item, place);
  }
}
