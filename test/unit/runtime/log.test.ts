import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { log } from "../../../src/lib/util/log.ts";
import { REFUSAL_LINES, Sampler } from "../../../src/runtime/sampler.ts";

const { perTenant: LINES_PER_TENANT, inAll: LINES_IN_ALL } = REFUSAL_LINES;

let lines;
let sampler;
beforeEach(() => {
  lines = [];
  sampler = new Sampler("refusals_skipped", REFUSAL_LINES);
  vi.useFakeTimers();
  vi.spyOn(console, "log").mockImplementation((line) => lines.push(line));
});
afterEach(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
});

const logged = (tenants, nowMs = 0) => tenants.filter((it) => sampler.shouldLog(it, nowMs)).length;
const flood = (count) => Array.from({ length: count }, () => "noisy");
const crowd = (count) => Array.from({ length: count }, (_, index) => `t${index}`);

async function flush(nowMs) {
  await Promise.all([sampler.flushSoon(nowMs), vi.advanceTimersByTimeAsync(1000)]);
  return lines.splice(0).map((line) => JSON.parse(line));
}

test("a caller's text cannot start another line", () => {
  log("request", { user: 'a"}\n{"event":"forged' });
  expect(
    lines
      .join("\n")
      .split("\n")
      .map((line) => JSON.parse(line).event),
  ).toEqual(["request"]);
});

test("a flood gets a few lines a second, and a quiet tenant keeps its own", () => {
  expect(logged(flood(50))).toBe(LINES_PER_TENANT);
  expect(logged(["quiet"])).toBe(1);
  expect(logged(flood(50), 999)).toBe(0);
  expect(logged(flood(50), 1000)).toBe(LINES_PER_TENANT);
});

test("every skipped refusal is counted once", async () => {
  logged(flood(LINES_PER_TENANT + 7));
  expect(await flush(0)).toMatchObject([{ event: "refusals_skipped", tenant: "noisy", count: 7 }]);
  logged(flood(LINES_PER_TENANT + 1), 1000);
  expect(await flush(1000)).toMatchObject([{ count: 1 }]);
});

test("a crowd of tenants gets a bounded number of lines, and an exact total", async () => {
  expect(logged(crowd(1000))).toBe(LINES_IN_ALL);
  const sums = await flush(0);
  expect(sums).toHaveLength(101);
  expect(sums.reduce((sum, { count }) => sum + count, 0)).toBe(1000 - LINES_IN_ALL);
});

test("one request flushes at a time, and another takes over if that one was cancelled", () => {
  const undertakes = (nowMs) => sampler.flushSoon(nowMs) !== undefined;
  expect([0, 1999, 2000].map(undertakes)).toEqual([true, false, true]);
});
