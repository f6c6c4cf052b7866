import { expect, test } from "vitest";
import { REPEAT_MS_MAX, ShedCache } from "../../../../src/core/scheduler/shed-cache.ts";

const shed = (more) => ({
  kind: "shed",
  code: "circuit_open",
  retryAfterMs: 5000,
  isRepeatable: true,
  ...more,
});

function remembering(refusal) {
  const cache = new ShedCache();
  cache.set("llm/chat", refusal, 0);
  return (nowMs, queueKey = "llm/chat") => cache.get(queueKey, nowMs)?.retryAfterMs;
}

test("a refusal is repeated for its queue with the wait that is left, but for one scout", () => {
  const waitAt = remembering(shed());
  expect(waitAt(10, "llm/batch")).toBeUndefined();
  expect([10, 149, 150, 150, REPEAT_MS_MAX - 1, REPEAT_MS_MAX].map((ms) => waitAt(ms))).toEqual([
    4990,
    4851,
    undefined,
    4850,
    4751,
    undefined,
  ]);
});

test("a refusal is not repeated past its wait, or if it concerned one request", () => {
  expect(remembering(shed({ retryAfterMs: 40 }))(40)).toBeUndefined();
  expect(remembering(shed({ isRepeatable: false }))(0)).toBeUndefined();
});

test("a pause of one model is not repeated for another", () => {
  const cache = new ShedCache();
  cache.set("llm/chat", shed({ model: "big" }), 0);
  expect(cache.get("llm/chat", 1, false, "small")).toBeUndefined();
  expect(cache.get("llm/chat", 1, false, "big")).toMatchObject({ retryAfterMs: 4999 });
});
