import { toNanos } from "../core/cost/money.ts";
import type { Rate } from "../core/limits/algorithms/counter.ts";
import { COUNT_METERS, RATE_METERS, type Limit } from "../core/limits/limit.ts";
import { compilePattern, type Matcher } from "../lib/util/pattern.ts";
import { DAY_MS } from "../lib/util/units.ts";
import { compileCondition, type Condition } from "./condition.ts";
import { targetOf } from "./limit-target.ts";
import { overflowFault } from "./overflows.ts";
import type { LimitConfig, PolicyConfig } from "./schema.ts";

const LEAKY_DELAY_MS_DEFAULT = 10_000;

type Dimension = Exclude<LimitConfig["per"][number], "tenant">;

export type LimitSource = "plan" | "operator" | "own";

export type PlanLimit = Limit & {
  /** What the limit is divided by. Empty for a limit on the whole tenant. */
  readonly per: readonly Dimension[];
  readonly when: LimitConfig["when"];
  readonly applies: Condition;
  /** The name of the limit that pays what this one cannot cover. */
  readonly overflow?: string;
  /** Who set the limit. Like `definition` and `expiresAtMs`, it is for limits set through the API. */
  readonly source?: LimitSource;
  readonly definition?: Readonly<Record<string, unknown>>;
  readonly expiresAtMs?: number;
  /** The part of a balance's size that came from top-ups. */
  readonly topUp?: number;
};

export interface Plan {
  readonly name: string;
  readonly limits: readonly PlanLimit[];
  /** The limits that have an overflow or are the target of one, each with its target. Absent if none do. */
  readonly overflows?: ReadonlyMap<PlanLimit, PlanLimit | undefined>;
  /** A tenant's share of a contended upstream. */
  readonly weight: number;
  readonly className: string | undefined;
  /** The patterns of allowed models, as written. Absent where every model is allowed. */
  readonly models: readonly string[] | undefined;
  readonly allowsModel: Matcher;
  readonly outputTokensMax: number | undefined;
  /** What the plan's tenant-defined limits can turn on, if it has any: the caller, or also the path. */
  readonly varies?: "caller" | "path";
}

export function compileRate(
  config: Pick<LimitConfig, "algorithm" | "burst" | "wait" | "spend">,
  { amount, period }: Pick<Rate, "amount" | "period">,
): Rate {
  // Over a day or a month, a bucket that starts full would allow twice the budget.
  const isCalendar = period.ms % DAY_MS === 0 && config.burst === undefined;
  const burst = config.spend && config.burst ? toNanos(config.burst) : config.burst;
  return {
    algorithm:
      period.ms === 0
        ? "balance"
        : (config.algorithm ?? (isCalendar ? "fixed-window" : "token-bucket")),
    amount,
    period,
    capacity: amount === 0 ? 0 : (burst ?? amount),
    delayMsMax: config.algorithm === "leaky-bucket" ? (config.wait ?? LEAKY_DELAY_MS_DEFAULT) : 0,
  };
}

export function compileLimit(name: string, config: LimitConfig): PlanLimit {
  const common = {
    name,
    shadow: config.mode === "shadow",
    per: [...new Set(config.per)].filter((dimension) => dimension !== "tenant").toSorted(),
    isPerUser: config.per.includes("user") || targetOf({ user: config.when.user }) !== undefined,
    when: config.when,
    applies: compileCondition(config.when),
    overflow: config.overflow,
  };
  for (const meter of RATE_METERS) {
    const rate = config[meter];
    if (rate) return { ...common, meter, rate: compileRate(config, rate) };
  }
  for (const meter of COUNT_METERS) {
    const slots = config[meter];
    if (slots !== undefined) return { ...common, meter, slots };
  }
  throw new Error(`The schema let limit ${name} through without a meter`);
}

/** Says what is wrong with the `overflow` of each limit that has a fault. Tenant-defined limits take no part. */
export function overflowFaults(limits: readonly PlanLimit[]): Map<string, string> {
  const linkables = limits
    .filter(({ source }) => source !== "own")
    .map((it) => ({
      ...it,
      overflow: it.overflow,
      isLeaky: "rate" in it && it.rate.algorithm === "leaky-bucket",
    }));
  return new Map(
    linkables.flatMap((it) => {
      const fault = overflowFault(it, linkables);
      return fault === undefined ? [] : [[it.name, fault]];
    }),
  );
}

/** Finds each overflow's target. An override can leave one faulty, and that limit then stands alone. */
export function linkOverflows(limits: readonly PlanLimit[]): Plan["overflows"] {
  if (limits.every(({ overflow }) => overflow === undefined)) return undefined;
  const faults = overflowFaults(limits);
  const granted = limits.filter(({ source }) => source !== "own");
  const links = new Map<PlanLimit, PlanLimit | undefined>();
  for (const limit of granted) {
    const target = granted.find(({ name }) => name === limit.overflow);
    if (target && !faults.has(limit.name)) links.set(limit, target).set(target, links.get(target));
  }
  return links;
}

type PlanConfig = PolicyConfig["plans"][string];

function compilePlan(name: string, config: PlanConfig): Plan {
  const models = config.models?.map(compilePattern);
  const limits = Object.entries(config.limits).flatMap(([limitName, limit]) =>
    limit ? [compileLimit(limitName, limit)] : [],
  );
  return {
    name,
    limits,
    overflows: linkOverflows(limits),
    weight: config.weight ?? 1,
    className: config.class,
    models: config.models,
    allowsModel: (model) => models?.some((matches) => matches(model)) ?? true,
    outputTokensMax: config.max_output,
  };
}

export function compilePlans(configs: PolicyConfig["plans"]): Map<string, Plan> {
  const inherit = (own: PlanConfig): PlanConfig => {
    const parent = own.extends === undefined ? undefined : configs[own.extends];
    const base = parent && inherit(parent);
    return { ...base, ...own, limits: { ...base?.limits, ...own.limits } };
  };
  return new Map(
    Object.entries(configs).map(([name, it]) => [name, compilePlan(name, inherit(it))]),
  );
}
