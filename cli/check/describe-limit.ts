import { fromNanos } from "../../src/core/cost/money.ts";
import type { Period, Rate } from "../../src/core/limits/algorithms/counter.ts";
import type { CountMeter, Limit, RateMeter } from "../../src/core/limits/limit.ts";
import { listChoices } from "../../src/policy/issue.ts";
import type { PlanLimit } from "../../src/policy/plans.ts";
import { parseDurationMs } from "../../src/policy/units.ts";
import { countOf, listAll } from "../words.ts";

const TIME_UNITS = ["day", "hour", "minute", "second"];
const UNITS = { requests: "request", tokens: "token", messages: "WebSocket message" };
const COUNTS: Record<CountMeter, [noun: string, state: string]> = {
  concurrent: ["request", "in flight"],
  streams: ["stream", "open at once"],
  jobs: ["job", "pending or running"],
};

type When = Readonly<Record<string, string | readonly string[] | undefined>>;

function measure(ms: number): [count: number, unit: string] {
  const unit = TIME_UNITS.find((it) => ms % parseDurationMs(`1${it}`) === 0) ?? "millisecond";
  return [ms / parseDurationMs(`1${unit}`), unit];
}

export function describeDuration(ms: number): string {
  return countOf(...measure(ms));
}

function describePeriod({ ms, months }: Period): string {
  if (ms === 0) return "in total, never refilled";
  const [count, unit] = months ? [months, "month"] : measure(ms);
  if (count !== 1) return `every ${countOf(count, unit)}`;
  return unit === "hour" ? "an hour" : `a ${unit}`;
}

function describeAmount(amount: number, meter: RateMeter): string {
  if (meter !== "spend") return countOf(amount, UNITS[meter]);
  return `a spend of ${fromNanos(amount).toLocaleString("en-US", { maximumFractionDigits: 9 })}`;
}

function describeAlgorithm(rate: Rate, meter: RateMeter): string[] {
  switch (rate.algorithm) {
    case "token-bucket":
      return rate.capacity === rate.amount
        ? []
        : [`up to ${describeAmount(rate.capacity, meter)} at once`];
    case "fixed-window":
      return ["by the UTC calendar"];
    case "sliding-window":
      return ["in a sliding window"];
    case "leaky-bucket":
      return [`evenly paced by a wait of up to ${countOf(rate.delayMsMax / 1000, "second")}`];
    case "balance":
      return [];
  }
}

/** "30 requests a second, up to 60 requests at once" */
export function describeAllowance(limit: Limit): string {
  if ("slots" in limit) {
    const [noun, state] = COUNTS[limit.meter];
    return `${countOf(limit.slots, noun)} ${state}`;
  }
  const { rate, meter } = limit;
  const allowance = `${describeAmount(rate.amount, meter)} ${describePeriod(rate.period)}`;
  return [allowance, ...describeAlgorithm(rate, meter)].join(", ");
}

/** "when the route is mcp and the tool is search or fetch", or nothing. */
export function describeWhen(when: When = {}): string[] {
  const conditions = Object.entries(when).flatMap(([fact, patterns]) =>
    patterns === undefined
      ? []
      : `the ${fact === "rpc" ? "JSON-RPC method" : fact} is ${listChoices([patterns].flat())}`,
  );
  return conditions.length > 0 ? [`when ${listAll(conditions)}`] : [];
}

export function describeLimit(limit: PlanLimit): string {
  const per = limit.per.map((dimension) => (dimension === "ip" ? "address" : dimension));
  return [
    describeAllowance(limit),
    ...(per.length > 0 ? [`for each ${listAll(per)}`] : []),
    ...describeWhen(limit.when),
    ...(limit.overflow ? [`then from ${limit.overflow}`] : []),
    ...(limit.shadow ? ["counted but not enforced"] : []),
  ].join(", ");
}
