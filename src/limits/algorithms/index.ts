import type { AlgorithmName, Counter, Rate } from "./counter.ts";
import { FixedWindow } from "./fixed-window.ts";
import { LeakyBucket } from "./leaky-bucket.ts";
import { SlidingWindow } from "./sliding-window.ts";
import { TokenBucket } from "./token-bucket.ts";

const ALGORITHMS: Record<AlgorithmName, new (rate: Rate, atMs: number) => Counter> = {
  "token-bucket": TokenBucket,
  "sliding-window": SlidingWindow,
  "fixed-window": FixedWindow,
  "leaky-bucket": LeakyBucket,
  balance: FixedWindow,
};

/** A counter as plain JSON. It names its rate, so it can be read after the policy has changed. */
export interface Snapshot {
  readonly rate: Rate;
  readonly atMs: number;
  readonly state: unknown;
}

export function createCounter(rate: Rate, nowMs: number): Counter {
  return new ALGORITHMS[rate.algorithm](rate, nowMs);
}

export function takeSnapshot(counter: Counter): Snapshot {
  return { rate: counter.rate, atMs: counter.atMs, state: counter.state() };
}

export function restoreCounter({ rate, atMs, state }: Snapshot): Counter {
  const counter = createCounter(rate, atMs);
  counter.restore(state);
  return counter;
}

/** Moves a counter to a changed rate, keeping what was spent. */
export function changeRate(counter: Counter, rate: Rate): Counter {
  const { algorithm, period } = counter.rate;
  const samePeriod = period.ms === rate.period.ms && period.months === rate.period.months;
  if (algorithm === rate.algorithm && samePeriod) {
    counter.rate = rate;
    return counter;
  }
  const changed = createCounter(rate, counter.atMs);
  changed.charge(counter.spent());
  return changed;
}
