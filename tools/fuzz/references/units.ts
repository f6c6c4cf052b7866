// The spellings of docs/reference/policy.md, each as one pattern. Undefined stands for a refusal.
const NUMBER = String.raw`\d+(?:_\d+)*(?:\.\d+)?`;
const DAY_MS = 86_400_000n;
const MONTH_MS = 30n * DAY_MS;

type Units = readonly (readonly [spelling: RegExp, factor: bigint])[];

const TIMES: Units = [
  [/^(ms|milliseconds?)$/, 1n],
  [/^(s|secs?|seconds?)$/, 1000n],
  [/^(mins?|minutes?)$/, 60_000n],
  [/^(h|hrs?|hours?)$/, 3_600_000n],
  [/^(d|days?)$/, DAY_MS],
  [/^(mo|months?)$/, MONTH_MS],
];
const SIZES: Units = [
  [/^(|b|bytes?)$/, 1n],
  ...["k", "m", "g"].flatMap((prefix, index): Units => [
    [new RegExp(`^${prefix}b$`), 1000n ** BigInt(index + 1)],
    [new RegExp(`^${prefix}ib$`), 1024n ** BigInt(index + 1)],
  ]),
];

export interface Rate {
  readonly amount: number;
  readonly period: { readonly ms: number; readonly months?: number };
}

/** The product, if it is a safe integer. */
function times(number: string, factor: bigint): number | undefined {
  const decimals = number.split(".")[1]?.length ?? 0;
  const digits = String(BigInt(number.replace(/[._]/g, "")) * factor).padStart(decimals + 1, "0");
  const point = digits.length - decimals;
  const whole = Number(digits.slice(0, point));
  return /[1-9]/.test(digits.slice(point)) || whole > Number.MAX_SAFE_INTEGER ? undefined : whole;
}

function quantity(text: string, units: Units): number | undefined {
  const [, number, unit = ""] =
    new RegExp(`^(${NUMBER})\\s*([a-z]*)$`).exec(text.trim().toLowerCase()) ?? [];
  const [, factor] = units.find(([spelling]) => spelling.test(unit)) ?? [];
  return number && factor ? times(number, factor) : undefined;
}

export const durationMs = (text: string): number | undefined => quantity(text, TIMES);
export const bytes = (text: string): number | undefined => quantity(text, SIZES);

function period(text: string): Rate["period"] | undefined {
  if (text === "total") return { ms: 0 };
  const ms = durationMs(/^\d/.test(text) ? text : `1 ${text}`);
  if (!ms || ms > 120n * MONTH_MS) return undefined;
  if (!/(mo|months?)$/.test(text)) return { ms };
  const months = ms / Number(MONTH_MS);
  return Number.isInteger(months) ? { ms, months } : undefined;
}

export function rate(text: string, parts = 1n): Rate | undefined {
  const [, number, multiplier, rest] =
    new RegExp(`^(${NUMBER})\\s*(?:([kKM])\\s*)?/([^/]*)$`).exec(text.trim()) ?? [];
  if (number === undefined || rest === undefined) return undefined;
  if (!multiplier && /^[1-9]\d?\d?\.\d\d\d$/.test(number.replaceAll("_", ""))) return undefined;
  const amount = times(
    number,
    parts * (multiplier ? (multiplier === "M" ? 1_000_000n : 1000n) : 1n),
  );
  const over = period(rest.trim().toLowerCase());
  return amount === undefined || !over ? undefined : { amount, period: over };
}

export function spendRate(text: string): Rate | undefined {
  const read = rate(text.trim().replace(/^\p{Sc}/u, ""), 1_000_000_000n);
  return read && read.amount <= 4e15 ? read : undefined;
}
