import type { Meter } from "./api/types.ts";

const LOCALE = "en";
const plain = new Intl.NumberFormat(LOCALE, { maximumFractionDigits: 0 });
const compact = new Intl.NumberFormat(LOCALE, { notation: "compact", maximumSignificantDigits: 3 });
const percent = new Intl.NumberFormat(LOCALE, { style: "percent", maximumFractionDigits: 1 });
const cents = new Intl.NumberFormat(LOCALE, { minimumFractionDigits: 2, maximumFractionDigits: 2 });
const fractions = new Intl.NumberFormat(LOCALE, { maximumSignificantDigits: 3 });
const nanos = new Intl.NumberFormat(LOCALE, { minimumFractionDigits: 2, maximumFractionDigits: 9 });

export const NOTHING = "–";

export function formatNumber(count: number): string {
  return (count < 100_000 ? plain : compact).format(count);
}

/** With every digit, where `formatNumber` would round. */
export function formatCount(count: number): string {
  return plain.format(count);
}

/** Rounded, but never to 0. It has no symbol, as the policy's prices name no currency. */
export function formatMoney(amount: number): string {
  return (amount !== 0 && Math.abs(amount) < 0.1 ? fractions : cents).format(amount);
}

/** Down to the billionth in which the gateway counts, so that a column adds up to its total. */
export function formatExactMoney(amount: number): string {
  return nanos.format(amount);
}

export function formatAmount(meter: Meter, amount: number): string {
  return meter === "spend" ? formatMoney(amount) : formatNumber(amount);
}

export function formatShare(part: number, whole: number): string {
  return percent.format(whole > 0 ? part / whole : 0);
}

/** Rounded down, so that only the whole is 100. In floating point, 0.57 * 100 is a hair under 57. */
export function wholePercent(share: number): number {
  return Math.floor(share * 100 + 1e-12);
}

export function formatBytes(bytes: number): string {
  return bytes < 1024 ? `${bytes} B` : `${formatNumber(bytes / 1024)} KiB`;
}

const DURATION_UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
  ["s", 1000],
] as const;

export function formatDuration(ms: number): string {
  const [unit, unitMs] = DURATION_UNITS.find(([, size]) => ms >= size) ?? ["ms", 1];
  return `${Math.round(ms / unitMs)} ${unit}`;
}
