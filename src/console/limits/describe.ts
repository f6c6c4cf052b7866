import type { Limit } from "../api/types.ts";
import { formatAmount, formatDuration } from "../format.ts";
import { isCount, periodOf } from "./definition.ts";

/** The most that can remain: a token bucket holds its burst. */
export function capacityOf({ burst, limit }: Limit): number {
  return burst ?? limit;
}

/** Such as `limit rate`, or `own limit rate`, as a tenant's own may have the name of one of the plan's. */
export function subjectOf({ name, source }: Pick<Limit, "name" | "source">): string {
  return `${source === "own" ? "own " : ""}limit ${name}`;
}

/** Such as `60 requests/min, per user, tool search`. */
export function describeRule(limit: Limit): string {
  const { meter, per, when } = limit;
  const amount = `${formatAmount(meter, limit.limit)} ${meter}`;
  const divisions = per.filter((dimension) => dimension !== "tenant");
  return [
    isCount(meter) ? amount : `${amount}/${periodOf(limit)}`,
    ...(divisions.length > 0 ? [`per ${divisions.join(" and ")}`] : []),
    ...Object.entries(when).map(([fact, patterns]) => `${fact}\u00a0${patterns.join(" or ")}`),
    ...(limit.overflow ? [`then from ${limit.overflow}`] : []),
  ].join(", ");
}

/** Such as `0.40 held · 0.02 in debt`, or nothing. */
export function describeHeldAndDebt({
  meter,
  held,
  debt,
}: Pick<Limit, "meter" | "held" | "debt">): string {
  return [
    ...(held > 0 ? [`${formatAmount(meter, held)} held`] : []),
    ...(debt > 0 ? [`${formatAmount(meter, debt)} in debt`] : []),
  ].join(" · ");
}

export function describeRefillWait(ms: number): string {
  return `refilled in ${formatDuration(Math.max(1000, ms))}`;
}

/** When what was spent comes back, if anything was. */
export function describeRefill(limit: Limit): string {
  if (limit.algorithm === "balance") return "never refills";
  if (!limit.reset_ms) return "";
  const wait = describeRefillWait(limit.reset_ms);
  return limit.refill_factor === undefined ? wait : `${wait}, slowed`;
}
