import { expect, test } from "vitest";
import { SLOWDOWN_MS } from "../../../../src/core/limits/limit-checker.ts";
import { Slowdowns, SLOWED_MODELS_MAX } from "../../../../src/core/scheduler/slowdowns.ts";

test("each call gets the pace of its own model, until that lapses", () => {
  const slowdowns = new Slowdowns();
  expect(slowdowns.paceOf("big", 0)).toBeUndefined();
  slowdowns.note("big", { refillFactor: 0.1, slowdownMs: 500 }, 0);
  expect(slowdowns.paceOf("big", 100)).toEqual({ refillFactor: 0.1, slowdownMs: 400 });
  expect(slowdowns.paceOf("small", 100).refillFactor).toBe(1);
  expect(slowdowns.paceOf("big", 500).refillFactor).toBe(1);
  expect(slowdowns.paceOf("big", 100 + SLOWDOWN_MS)).toBeUndefined();
});

test("a Worker's own factor holds for its call, and the next call lifts it", () => {
  const slowdowns = new Slowdowns();
  expect(slowdowns.paceOf("big", 0, 0.5).refillFactor).toBe(0.5);
  expect(slowdowns.paceOf("big", 1).refillFactor).toBe(1);
});

test("the model slowed longest ago is forgotten when the table is full", () => {
  const slowdowns = new Slowdowns();
  for (let at = 0; at <= SLOWED_MODELS_MAX; at++)
    slowdowns.note(`m${at}`, { refillFactor: 0.5 }, 0);
  expect(["m1", "m0"].map((model) => slowdowns.paceOf(model, 0).refillFactor)).toEqual([0.5, 1]);
});
