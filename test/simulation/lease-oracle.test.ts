import { expect, test } from "vitest";
import {
  peakInFlight,
  rateAllowance,
  rateOvershoot,
  slotAllowance,
} from "../../tools/simulation/leases/oracle.ts";

const twoASecond = (algorithm) => ({ algorithm, amount: 2, periodMs: 1000 });

test.each([
  ["token-bucket", [0, 0, 500, 1000], 0],
  ["token-bucket", [0, 0, 499], 1],
  ["token-bucket", [9000, 0, 9000, 9000, 9000], 2],
  ["leaky-bucket", [0, 0, 0, 500], 0],
  ["leaky-bucket", [0, 0, 0, 499], 1],
  ["sliding-window", [900, 900, 1900, 1900], 0],
  ["sliding-window", [900, 900, 1899], 1],
  ["fixed-window", [999, 999, 1000, 1000], 0],
  ["fixed-window", [1000, 1000, 1999], 1],
])(
  "a %s of two a second, with requests at %j ms, is passed by %i",
  (algorithm, timesMs, excess) => {
    expect(rateOvershoot(twoASecond(algorithm), timesMs)).toBe(excess);
    expect(rateAllowance(twoASecond(algorithm), timesMs)).toBe(timesMs.length - excess);
  },
);

test("a slot is free again at the moment that its request ends", () => {
  const flights = [
    { startMs: 0, endMs: 10 },
    { startMs: 5, endMs: 20 },
    { startMs: 10, endMs: 20 },
  ];
  expect([peakInFlight(flights), slotAllowance(1, flights)]).toEqual([2, 2]);
});
