import { SECOND_MS } from "./world.ts";

interface Timed {
  readonly atMs: number;
}

export function between<Item extends Timed>(
  items: readonly Item[],
  fromMs: number,
  untilMs: number,
): Item[] {
  return items.filter(({ atMs }) => atMs >= fromMs && atMs < untilMs);
}

/** One value for each `stepMs` of a run, at the step's middle in seconds. */
export function overTime<Item extends Timed>(
  items: readonly Item[],
  { durationMs, stepMs }: { durationMs: number; stepMs: number },
  valueOf: (items: Item[]) => number = ({ length }) => (length * SECOND_MS) / stepMs,
): [number, number][] {
  return Array.from({ length: durationMs / stepMs }, (_, step) => [
    ((step + 0.5) * stepMs) / SECOND_MS,
    valueOf(between(items, step * stepMs, (step + 1) * stepMs)),
  ]);
}

export function percent<Item>(items: readonly Item[], counts: (item: Item) => boolean): number {
  return (100 * items.filter(counts).length) / items.length;
}

/** By nearest rank. */
export function percentile(values: readonly number[], rank: number): number {
  return values.toSorted((a, b) => a - b)[Math.ceil((rank / 100) * values.length) - 1] ?? NaN;
}

/** 1 when all shares are equal, and 1/n when one has everything. */
export function jainIndex(shares: readonly number[]): number {
  const sum = shares.reduce((total, share) => total + share, 0);
  return sum ** 2 / (shares.length * shares.reduce((total, share) => total + share ** 2, 0));
}
