import { fromNanos } from "../core/cost/money.ts";
import type { Period } from "../core/limits/algorithms/counter.ts";
import type { RateLimit } from "../core/limits/limit.ts";
import { parseDurationMs } from "./units.ts";

const PLAIN_COUNT_MAX = 10_000;
const PERIOD_UNITS = ["day", "h", "min", "s"];
const unitMs = (unit: string): number => parseDurationMs(`1${unit}`);

/** A rate in the policy's notation, such as `"200k/min"`. Reading it gives the same rate again. */
export function writeRate({ meter, rate: { amount, period } }: RateLimit): string {
  return `${meter === "spend" ? writeMoney(amount) : writeCount(amount)}/${writePeriod(period)}`;
}

function writeCount(count: number): string {
  if (count < PLAIN_COUNT_MAX || count % 1e3 !== 0) return String(count);
  return count % 1e6 === 0 ? `${count / 1e6}M` : `${count / 1e3}k`;
}

function writeMoney(nanos: number): string {
  const digits = fromNanos(nanos)
    .toFixed(9)
    .replace(/\.?0+$/, "");
  // With three decimals, the point could be taken to mark thousands.
  return digits.replace(/\.\d{3}$/, "$&0");
}

function writePeriod({ ms, months }: Period): string {
  if (ms === 0) return "total";
  const unit = months ? "month" : (PERIOD_UNITS.find((it) => ms % unitMs(it) === 0) ?? "ms");
  const count = ms / unitMs(unit);
  return count === 1 ? unit : `${count}${unit}`;
}
