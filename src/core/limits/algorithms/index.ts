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
export interface CounterSnapshot {
  readonly rate: Rate;
  readonly atMs: number;
  readonly state: unknown;
}

export function createCounter(rate: Rate, nowMs: number): Counter {
  return new ALGORITHMS[rate.algorithm](rate, nowMs);
}

export function takeSnapshot(counter: Counter): CounterSnapshot {
  return { rate: counter.rate, atMs: counter.atMs, state: counter.state() };
}

export function restoreCounter({ rate, atMs, state }: CounterSnapshot): Counter {
  const counter = createCounter(rate, atMs);
  counter.restore(state);
  return counter;
}

/** A counter as it would stand after `amount` more. It is for reading only. */
export function withSpent(counter: Counter, amount: number): Counter {
  if (amount === 0) return counter;
  const copy = restoreCounter(takeSnapshot(counter));
  copy.slowdown = counter.slowdown;
  copy.charge(amount);
  return copy;
}

/** Whether spend comes back in the same way under both, so that one counter serves them. */
export function countsAlike(a: Rate, b: Rate): boolean {
  return (
    a.algorithm === b.algorithm &&
    a.period.ms === b.period.ms &&
    a.period.months === b.period.months &&
    (a.amount === b.amount || !isBucket(a))
  );
}

/**
 * Whether a rate is a bucket's. A bucket refills at a pace that its amount sets. A window gives
 * back whatever was spent.
 */
export function isBucket({ algorithm }: Rate): boolean {
  return algorithm === "token-bucket" || algorithm === "leaky-bucket";
}
