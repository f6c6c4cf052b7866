import type { Rate } from "../limits/algorithms/counter.ts";
import { COUNT_METERS, RATE_METERS, WHOLE, type Demand, type Limit } from "../limits/limit.ts";
import { compileCondition, type Call, type Condition, type Facts, type Who } from "./facts.ts";
import type { LimitConfig, PolicyConfig } from "./schema.ts";
import { DAY_MS } from "./units.ts";

const LEAKY_DELAY_MS_DEFAULT = 10_000;

type Dimension = Exclude<LimitConfig["per"][number], "tenant">;

export type PlanLimit = Limit & {
  /** Empty for a limit on the whole tenant. */
  readonly per: readonly Dimension[];
  readonly when: LimitConfig["when"];
  readonly applies: Condition;
};

export interface Plan {
  readonly name: string;
  readonly limits: readonly PlanLimit[];
}

function compileRate(
  config: LimitConfig,
  { amount, period }: Pick<Rate, "amount" | "period">,
): Rate {
  // Over a day or a month, a bucket that starts full would allow twice the budget.
  const isCalendar = period.ms % DAY_MS === 0 && config.burst === undefined;
  return {
    algorithm: config.algorithm ?? (isCalendar ? "fixed-window" : "token-bucket"),
    amount,
    period,
    capacity: amount === 0 ? 0 : (config.burst ?? amount),
    delayMsMax: config.algorithm === "leaky-bucket" ? (config.wait ?? LEAKY_DELAY_MS_DEFAULT) : 0,
  };
}

function compileLimit(name: string, config: LimitConfig): PlanLimit {
  const common = {
    name,
    shadow: config.mode === "shadow",
    per: [...new Set(config.per)].filter((dimension) => dimension !== "tenant").toSorted(),
    when: config.when,
    applies: compileCondition(config.when),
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

export function compilePlans(configs: PolicyConfig["plans"]): Map<string, Plan> {
  const inherit = (name: string | undefined): Record<string, LimitConfig | false> => {
    const config = name === undefined ? undefined : configs[name];
    return config ? { ...inherit(config.extends), ...config.limits } : {};
  };
  return new Map(
    Object.keys(configs).map((name) => {
      const limits = Object.entries(inherit(name)).flatMap(([limitName, config]) =>
        config ? [compileLimit(limitName, config)] : [],
      );
      return [name, { name, limits }];
    }),
  );
}

/** Callers who lack a value share the partition that has `null` in its place. */
export function partitionOf({ per }: PlanLimit, who: Who, call: Call): string {
  if (per.length === 0) return WHOLE;
  return JSON.stringify(per.map((by) => (by === "tool" || by === "model" ? call[by] : who[by])));
}

/** What a request asks of a plan: one demand for each limit and partition that it touches. */
export function demandsOf(plan: Plan, facts: Facts): Demand[] {
  const demands: Demand[] = [];
  for (const limit of plan.limits) {
    if (limit.meter === "streams" && !facts.isStream) continue;
    const callCounts = new Map<string, number>();
    for (const call of facts.calls) {
      if (!limit.applies(facts, call)) continue;
      const partition = partitionOf(limit, facts, call);
      callCounts.set(partition, (callCounts.get(partition) ?? 0) + 1);
    }
    for (const [partition, calls] of callCounts) {
      demands.push({
        limit,
        partition,
        amount: limit.meter === "streams" ? 1 : calls * facts.cost,
      });
    }
  }
  return demands;
}
