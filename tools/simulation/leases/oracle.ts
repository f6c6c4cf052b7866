// Judges a run by each limit's definition. It uses no code of the gateway's.
import type { Rate } from "../../chaos/policy.ts";

/** A request's time in flight. */
export interface Flight {
  readonly startMs: number;
  readonly endMs: number;
}

/** Counts requests, in order of time. `room` is how many more the limit has room for, or below 0 its excess. */
interface Meter {
  room(atMs: number): number;
  add(atMs: number): void;
}

/** `burst` at once, and the rate on top. It counts in parts of a request, to stay in whole numbers. */
function bucket({ amount, periodMs }: Rate, burst: number): Meter {
  let [level, lastMs] = [0, 0];
  const levelAt = (atMs: number): number => Math.max(0, level - (atMs - lastMs) * amount);
  return {
    room: (atMs) => Math.floor(burst - levelAt(atMs) / periodMs),
    add: (atMs) => void ([level, lastMs] = [levelAt(atMs) + periodMs, atMs]),
  };
}

/** `amount` since the time that `startOf` gives. */
function windowed({ amount }: Rate, startOf: (atMs: number) => number): Meter {
  const log: number[] = [];
  let first = 0;
  return {
    room(atMs) {
      while ((log[first] ?? Infinity) < startOf(atMs)) first++;
      return amount - (log.length - first);
    },
    add: (atMs) => void log.push(atMs),
  };
}

/** The time for which a leaky bucket lets a request wait. */
export const LEAKY_WAIT_MS = 1000;

function meterOf(rate: Rate): Meter {
  const { algorithm, amount, periodMs } = rate;
  switch (algorithm) {
    case "token-bucket":
      return bucket(rate, amount);
    case "leaky-bucket":
      return bucket(rate, 1 + (amount * LEAKY_WAIT_MS) / periodMs);
    case "sliding-window":
      return windowed(rate, (atMs) => atMs - periodMs + 1);
    case "fixed-window":
      return windowed(rate, (atMs) => atMs - (atMs % periodMs));
  }
}

const inOrder = (timesMs: readonly number[]): Float64Array => Float64Array.from(timesMs).toSorted();

/** The most by which the admissions of any span of time exceeded the rate. */
export function rateOvershoot(rate: Rate, admittedAtMs: readonly number[]): number {
  const meter = meterOf(rate);
  let overshoot = 0;
  for (const atMs of inOrder(admittedAtMs)) {
    meter.add(atMs);
    overshoot = Math.max(overshoot, -meter.room(atMs));
  }
  return overshoot;
}

/** How many of the arrivals a perfect limiter admits: one that is everywhere at once, and never fails. */
export function rateAllowance(rate: Rate, arrivedAtMs: readonly number[]): number {
  const meter = meterOf(rate);
  let admitted = 0;
  for (const atMs of inOrder(arrivedAtMs)) {
    if (meter.room(atMs) < 1) continue;
    meter.add(atMs);
    admitted++;
  }
  return admitted;
}

/** The most requests that were in flight at once. */
export function peakInFlight(flights: readonly Flight[]): number {
  const endsMs = inOrder(flights.map(({ endMs }) => endMs));
  let [started, ended, peak] = [0, 0, 0];
  for (const startMs of inOrder(flights.map((it) => it.startMs))) {
    while ((endsMs[ended] ?? Infinity) <= startMs) ended++;
    peak = Math.max(peak, ++started - ended);
  }
  return peak;
}

/** How many of the flights that were asked for, in order of their start, fit in the slots. */
export function slotAllowance(slots: number, wanted: readonly Flight[]): number {
  const endsMs: number[] = [];
  let admitted = 0;
  for (const { startMs, endMs } of wanted) {
    const free = endsMs.length < slots ? endsMs.length : endsMs.findIndex((it) => it <= startMs);
    if (free < 0) continue;
    endsMs[free] = endMs;
    admitted++;
  }
  return admitted;
}
