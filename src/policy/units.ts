import { MONEY_MAX, NANOS_PER_UNIT } from "../core/cost/money.ts";
import type { Period } from "../core/limits/algorithms/counter.ts";
import { DAY_MS, HOUR_MS, KIB, MIB, MINUTE_MS, SECOND_MS } from "../lib/util/units.ts";

/**
 * A quantity that cannot be read. Its message says what is wrong with a quantity and how to write
 * it.
 */
export class UnitError extends Error {}

const MONTH_MS = 30 * DAY_MS;
const PERIOD_MS_MAX = 120 * MONTH_MS;

function table(rows: [spellings: string, value: number][]): Map<string, number> {
  return new Map(rows.flatMap(([words, value]) => words.split(" ").map((word) => [word, value])));
}

const TIME_UNITS_MS = table([
  ["ms millisecond milliseconds", 1],
  ["s sec secs second seconds", SECOND_MS],
  ["min mins minute minutes", MINUTE_MS],
  ["h hr hrs hour hours", HOUR_MS],
  ["d day days", DAY_MS],
  ["mo month months", MONTH_MS],
]);

const SIZE_UNITS_BYTES = table([
  ["b byte bytes", 1],
  ["kb", 1e3],
  ["mb", 1e6],
  ["gb", 1e9],
  ["kib", KIB],
  ["mib", MIB],
  ["gib", 1024 * MIB],
]);

const MULTIPLIERS = table([
  ["k K", 1e3],
  ["M", 1e6],
]);

const QUANTITY = /^(\d+(?:_\d+)*(?:\.\d+)?)?\s*(.*)$/s;

function split(text: string): { digits: string | undefined; unit: string } {
  const [, digits, unit = ""] = QUANTITY.exec(text.trim()) ?? [];
  return { digits: digits?.replaceAll("_", ""), unit };
}

function fail(text: string, complaint: string): never {
  throw new UnitError(`${JSON.stringify(text)} ${complaint}`);
}

/** Multiplies decimal digits exactly: 1.1 × 1000 is not 1100 in floating point. */
function scale(text: string, digits: string, factor: number, wanted: string): number {
  const [whole = "", fraction = ""] = digits.split(".");
  const product = BigInt(whole + fraction) * BigInt(factor);
  const divisor = 10n ** BigInt(fraction.length);
  if (product % divisor !== 0n) fail(text, `is not a whole number of ${wanted}`);
  const value = Number(product / divisor);
  return Number.isSafeInteger(value) ? value : fail(text, "is too large");
}

function timeUnitMs(text: string, unit: string, complaint: string): number {
  if (unit.toLowerCase() === "m") fail(text, 'is ambiguous: "m" could be min or month; write one');
  return TIME_UNITS_MS.get(unit.toLowerCase()) ?? fail(text, complaint);
}

/** Parses a duration such as `"500ms"`, `"1.5 s"`, `"10min"`. */
export function parseDurationMs(text: string): number {
  const { digits, unit } = split(text);
  if (!digits) fail(text, 'is not a duration; write a number and a unit, such as "30s"');
  const unitMs = timeUnitMs(text, unit, "has no known unit; use ms, s, min, h or day");
  return scale(text, digits, unitMs, "milliseconds");
}

/** Parses a size such as `"256KiB"`, `"8 MB"`. */
export function parseBytes(text: string): number {
  const { digits, unit } = split(text);
  if (!digits) fail(text, 'is not a size; write a number and a unit, such as "256KiB"');
  const unitBytes =
    SIZE_UNITS_BYTES.get(unit.toLowerCase() || "b") ??
    fail(text, "has no known unit; use B, KiB, MiB or GiB (or kB, MB, GB)");
  return scale(text, digits, unitBytes, "bytes");
}

function parseAmount(text: string, amount: string, parts: number): number {
  const { digits, unit } = split(amount);
  const multiplier = unit === "" ? 1 : MULTIPLIERS.get(unit);
  if (!digits || multiplier === undefined) {
    fail(text, "has no readable amount; write it like 1500, 1_500, 1.5k or 2M");
  }
  if (multiplier === 1 && /^[1-9]\d{0,2}\.\d{3}$/.test(digits)) {
    fail(text, "is ambiguous: the point could mark decimals or thousands; write it like 1_500");
  }
  const wanted = parts === 1 ? "units; use a longer period" : "billionths";
  return scale(text, digits, multiplier * parts, wanted);
}

function parsePeriod(text: string, period: string): Period {
  if (period.trim().toLowerCase() === "total") return { ms: 0 };
  const { digits = "1", unit } = split(period);
  const unitMs = timeUnitMs(text, unit, "has no known period; use s, min, h, day or month");
  const ms = scale(text, digits, unitMs, "milliseconds");
  if (ms === 0 || ms > PERIOD_MS_MAX) fail(text, "needs a period above zero and up to 120 months");
  return unitMs === MONTH_MS ? { ms, months: scale(text, digits, 1, "months") } : { ms };
}

/**
 * Parses a rate such as `"30/s"`, `"200k/min"`, `"5/10s"`, `"5/total"`. The amount is counted in
 * `parts` to the unit.
 */
export function parseRate(text: string, parts = 1): { amount: number; period: Period } {
  const [amount, period, extra] = text.split("/");
  if (amount === undefined || period === undefined || extra !== undefined) {
    fail(text, 'is not a rate; write an amount and a period, such as "30/s"');
  }
  return { amount: parseAmount(text, amount, parts), period: parsePeriod(text, period) };
}

/** Parses a rate of spend such as `"50/month"`, `"$0.25/min"`, with the amount in nanos. */
export function parseSpendRate(text: string): { amount: number; period: Period } {
  const rate = parseRate(text.replace(/^\s*\p{Sc}/u, ""), NANOS_PER_UNIT);
  return rate.amount <= MONEY_MAX * NANOS_PER_UNIT
    ? rate
    : fail(text, `is above ${MONEY_MAX}, the most`);
}
