import {
  IDLE_SLOT_POOLS,
  type Call,
  type Descriptor,
  type Subject,
} from "../../core/limits/descriptor.ts";
import type { LimitChecker } from "../../core/limits/limit-checker.ts";
import { partitionKey, type LimitCost, type RateLimit } from "../../core/limits/limit.ts";
import { limitCostsOf, partitionOf } from "../../policy/limit-costs.ts";
import type { Plan, PlanLimit } from "../../policy/plans.ts";
import { writeLimit } from "../../policy/write-limit.ts";
import type { LimitState, Preview } from "./admin-rpc.ts";
import { splitSubmission } from "./job-counts.ts";
import { versionOf } from "./limit-versions.ts";
import { fitCosts } from "./metered-call.ts";
import { definedName } from "./settings.ts";

/** Reads one limit. With `siblings`, its other partitions, it reads the one with the least left. */
function stateOf(
  limitChecker: LimitChecker,
  limitCost: LimitCost<PlanLimit>,
  nowMs: number,
  siblings: readonly LimitCost[] = [],
): LimitState[] {
  const { limit } = limitCost;
  const { source = "plan", when, definition, expiresAtMs, topUp, overflow } = limit;
  const rate = "rate" in limit ? limit.rate : undefined;
  return limitChecker.read([limitCost, ...siblings], nowMs).map((reading) => ({
    ...reading,
    name: definedName(limit),
    source,
    when,
    definition,
    planDefinition: definition ? undefined : writeLimit(limit),
    version: versionOf(limit),
    expiresAtMs,
    topUp,
    overflow,
    jobCountKey: limit.meter === "jobs" ? partitionKey(limitCost) : undefined,
    algorithm: rate?.algorithm,
    burst: rate?.algorithm === "token-bucket" ? rate.capacity : undefined,
    per: limit.per.length > 0 ? limit.per : ["tenant"],
  }));
}

/** Reads each of `limits` as it stands for one caller, and for one tool or model if those are given. */
export function readLimitStates(
  limitChecker: LimitChecker,
  limits: readonly PlanLimit[],
  subject: Subject,
  nowMs: number,
  { tool, model }: Call = {},
): LimitState[] {
  return limits.flatMap((limit) => {
    const limitCostOf = (call: Call): LimitCost<PlanLimit> => ({
      limit,
      partition: partitionOf(limit, subject, { ...call, tool, model }),
      amount: 0,
    });
    const idle =
      "slots" in limit ? IDLE_SLOT_POOLS.map((slotPool) => limitCostOf({ slotPool })) : [];
    return stateOf(limitChecker, limitCostOf({}), nowMs, idle);
  });
}

/** The limits that a request would meet, and whether they would refuse it now. */
export function preview(
  limitChecker: LimitChecker,
  plan: Plan,
  descriptor: Descriptor,
  nowMs: number,
): Preview {
  const { limitCosts, outputCap } = fitCosts(
    limitChecker,
    descriptor,
    limitCostsOf(plan, descriptor),
    nowMs,
  );
  const now: LimitCost[] = descriptor.isSubmission ? splitSubmission(limitCosts).now : limitCosts;
  const enforced = now.filter(({ limit }) => !limit.shadow);
  const refuses = (limitCost: LimitCost): boolean =>
    now.includes(limitCost) && limitChecker.wouldRefuse([limitCost], nowMs).length > 0;
  const partsOf = (cost: LimitCost<PlanLimit>): [LimitCost<PlanLimit>, number][] =>
    cost.allowances
      ? limitChecker.allowances.parts(cost as LimitCost<PlanLimit & RateLimit>, nowMs)
      : [[cost, cost.amount]];
  // The upgrade takes nothing of the limits that its messages will meet.
  const later = descriptor.isSocket ? limitCostsOf(plan, { ...descriptor, messages: 0 }) : [];
  return {
    limits: [...limitCosts, ...later].flatMap((limitCost) =>
      partsOf(limitCost).flatMap(([part, cost]) =>
        stateOf(limitChecker, part, nowMs).map((state) => ({
          ...state,
          cost,
          refuses: refuses(limitCost),
        })),
      ),
    ),
    outputCap,
    violations: limitChecker.wouldRefuse(enforced, nowMs),
  };
}
