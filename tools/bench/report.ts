import { availableParallelism, cpus } from "node:os";
import { formatCount } from "../scripts/lib/format.ts";
import { MEMORY_FOLDER } from "../workerd/runtime.ts";
import { total } from "./harness/counts.ts";

export function describeMachine(): string {
  const storage = MEMORY_FOLDER
    ? `storage in memory (${MEMORY_FOLDER})`
    : "STORAGE ON DISK, as there is no /dev/shm: a slow disk holds back whoever writes more";
  return `${availableParallelism()} cores of ${cpus()[0]?.model}, Node ${process.version}, local workerd, ${storage}`;
}

/** The value below which `share` of them lie. */
export function quantile(values: readonly number[], share: number): number {
  const sorted = values.toSorted((a, b) => a - b);
  const place = (sorted.length - 1) * share;
  const [below = NaN, above = NaN] = [sorted[Math.floor(place)], sorted[Math.ceil(place)]];
  return below + (above - below) * (place % 1);
}

export function median(values: readonly number[]): number {
  return quantile(values, 0.5);
}

/** The median, then the least and the greatest. */
export function summarise(values: readonly number[], format: (value: number) => string): string {
  const at = (share: number): string => format(quantile(values, share));
  return `${at(0.5)} (${at(0)} to ${at(1)})`;
}

export function withDecimals(digits: number): (value: number) => string {
  return (value) => value.toFixed(digits);
}

/** The total, and then its parts, the largest first. */
export function itemise(byName: Record<string, number>): string {
  const items = Object.entries(byName)
    .sort(([, a], [, b]) => b - a)
    .map(([name, count]) => `\`${name}\` ${formatCount(count)}`);
  return items.length > 1
    ? `${formatCount(total(byName))}: ${items.join(", ")}`
    : formatCount(total(byName));
}
