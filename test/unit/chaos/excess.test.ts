import { describe, expect, test } from "vitest";
import { ceilingDuring, rateLoads, slotLoads } from "../../../tools/chaos/checks/excess.ts";

const UNCHANGED = [{ amount: 1, startMs: -1, endMs: -1 }];
const isExceeded = (loads) => loads.some(({ used, allowed }) => used > allowed);
const at = (...timesMs) => timesMs.map((ms) => ({ startMs: ms, endMs: ms, amount: 1 }));

describe("a rate of 2 a second", () => {
  const exceeds = (algorithm, grants, scales = UNCHANGED) =>
    isExceeded(rateLoads(grants, { algorithm, amount: 2, periodMs: 1000 }, scales));

  test.each([
    ["token-bucket", [100, 100, 600], [100, 100, 590]],
    ["sliding-window", [100, 900, 1100], [100, 900, 1090]],
    ["fixed-window", [900, 900, 1010, 1010], [100, 500, 990]],
    ["leaky-bucket", [100, 100, 350], [100, 100, 340]],
  ])("as a %s allows %j and not %j", (algorithm, allowed, excessive) => {
    expect(exceeds(algorithm, at(...allowed))).toBe(false);
    expect(exceeds(algorithm, at(...excessive))).toBe(true);
  });

  test("is exceeded by a slight excess that lasts", () => {
    const steady = Array.from({ length: 40 }, (_, count) => count * 480);
    expect(exceeds("token-bucket", at(...steady))).toBe(true);
  });

  test("gives a slow call the benefit of the doubt", () => {
    const slow = { startMs: 100, endMs: 700, amount: 1 };
    expect(exceeds("token-bucket", [...at(100, 100), slow])).toBe(false);
  });

  test("is doubled only while the policy that doubles it holds", () => {
    const doubled = [...UNCHANGED, { amount: 2, startMs: 5000, endMs: 5100 }];
    expect(exceeds("token-bucket", at(6000, 6000, 6000), doubled)).toBe(false);
    expect(exceeds("token-bucket", at(4000, 4000, 4000), doubled)).toBe(true);
  });
});

test("an amount may hold from when it is asked for until a later one is confirmed", () => {
  const settings = [
    { amount: 5, startMs: 0, endMs: 10 },
    { amount: 2, startMs: 100, endMs: 110 },
    { amount: 9, startMs: 200, endMs: Infinity },
    { amount: 1, startMs: 300, endMs: 310 },
  ];
  const ceilings = [105, 150, 250, 350].map((ms) =>
    ceilingDuring(settings, { startMs: ms, endMs: ms }),
  );
  expect(ceilings).toEqual([5, 2, 9, 1]);
});

test("slots are exceeded by holds that overlap, not by those that touch", () => {
  const holds = (...spans) =>
    spans.map(([startMs, endMs]) => ({ askedAtMs: startMs, startMs, endMs }));
  expect(isExceeded(slotLoads(holds([0, 50], [5, 20], [20, 30]), () => 2))).toBe(false);
  expect(isExceeded(slotLoads(holds([0, 50], [5, 20], [19, 30]), () => 2))).toBe(true);
});
