import { expect, test } from "vitest";
import { parseBytes, parseDurationMs, parseRate } from "../../../src/policy/units.ts";

test.each([
  ["30/s", 30, 1000],
  [" 30 / s ", 30, 1000],
  ["30/second", 30, 1000],
  ["30/MIN", 30, 60_000],
  ["1_000/h", 1000, 3_600_000],
  ["1.1k/day", 1100, 86_400_000],
  ["2M/min", 2_000_000, 60_000],
  ["5/10s", 5, 10_000],
  ["0/s", 0, 1000],
  ["9007199254740991/s", Number.MAX_SAFE_INTEGER, 1000],
])("the rate %j is %d in %d ms", (text, amount, ms) => {
  expect(parseRate(text)).toEqual({ amount, period: { ms } });
});

test("months stay calendar months, up to 120", () => {
  expect(parseRate("1/month").period.months).toBe(1);
  expect(parseRate("1/120 months").period.months).toBe(120);
});

test.each([
  ["30/m", "is ambiguous"],
  ["30/M", "is ambiguous"],
  ["1.000/s", "is ambiguous"],
  ["1,000/s", "no readable amount"],
  ["2m/s", "no readable amount"],
  ["-1/s", "no readable amount"],
  ["1e3/s", "no readable amount"],
  ["/s", "no readable amount"],
  ["0.5/s", "use a longer period"],
  ["30", "is not a rate"],
  ["30/s/s", "is not a rate"],
  ["30/", "no known period"],
  ["30/0s", "above zero"],
  ["1/121month", "up to 120 months"],
  ["1/1.5month", "whole number of months"],
  ["9007199254740992/s", "too large"],
])("the rate %j is refused: %s", (text, complaint) => {
  expect(() => parseRate(text)).toThrow(complaint);
});

test.each([
  ["256KiB", 262_144],
  ["256 kib", 262_144],
  ["8 MB", 8_000_000],
  ["1.5MiB", 1_572_864],
  ["100", 100],
])("the size %j is %d bytes", (text, bytes) => {
  expect(parseBytes(text)).toBe(bytes);
});

test.each([
  ["500ms", 500],
  ["1.1 s", 1100],
  ["10 Minutes", 600_000],
  ["1h", 3_600_000],
])("the duration %j is %d ms", (text, ms) => {
  expect(parseDurationMs(text)).toBe(ms);
});

test.each([
  ["256K", parseBytes, "no known unit"],
  ["0.5B", parseBytes, "whole number of bytes"],
  ["KiB", parseBytes, "is not a size"],
  ["30", parseDurationMs, "no known unit"],
  ["5m", parseDurationMs, "is ambiguous"],
  ["1h30min", parseDurationMs, "no known unit"],
  ["0.5ms", parseDurationMs, "whole number of milliseconds"],
])("%j is refused rather than guessed at", (text, parse, complaint) => {
  expect(() => parse(text)).toThrow(complaint);
});
