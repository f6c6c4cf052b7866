import type { Ledger } from "../limits/ledger.ts";
import { partitionKey, type Demand } from "../limits/limit.ts";
import { demandsOf, partitionOf } from "../policy/demands.ts";
import { IDLE_SLOT_POOLS, type Call, type Facts, type Who } from "../policy/facts.ts";
import type { Plan, PlanLimit } from "../policy/plans.ts";
import { splitSubmission } from "./job-counts.ts";
import type { LimitState, Preview } from "./office-rpc.ts";

/** With `siblings`, which are other partitions of the same limit, it is that of the one with the least left. */
function stateOf(
  ledger: Ledger,
  demand: Demand<PlanLimit>,
  nowMs: number,
  siblings: readonly Demand[] = [],
): LimitState[] {
  const { limit } = demand;
  const { source = "plan", when, definition, expiresAtMs } = limit;
  const rate = "rate" in limit ? limit.rate : undefined;
  return ledger.read([demand, ...siblings], nowMs).map((reading) => ({
    ...reading,
    source,
    when,
    definition,
    expiresAtMs,
    jobCountKey: limit.meter === "jobs" ? partitionKey(demand) : undefined,
    algorithm: rate?.algorithm,
    burst: rate?.algorithm === "token-bucket" ? rate.capacity : undefined,
    per: limit.per.length > 0 ? limit.per : ["tenant"],
  }));
}

/** Every limit of a plan, as it stands for one caller. */
export function readLimitStates(ledger: Ledger, plan: Plan, who: Who, nowMs: number): LimitState[] {
  return plan.limits.flatMap((limit) => {
    const demandOf = (call: Call): Demand<PlanLimit> => ({
      limit,
      partition: partitionOf(limit, who, call),
      amount: 0,
    });
    const idle = "slots" in limit ? IDLE_SLOT_POOLS.map((slotPool) => demandOf({ slotPool })) : [];
    return stateOf(ledger, demandOf({}), nowMs, idle);
  });
}

/** The limits that a request would meet, and what the ledger would say to it now. */
export function preview(ledger: Ledger, plan: Plan, facts: Facts, nowMs: number): Preview {
  const demands = demandsOf(plan, facts);
  const now: Demand[] = facts.isSubmission ? splitSubmission(demands).now : demands;
  const refuses = (demand: Demand): boolean =>
    now.includes(demand) && ledger.wouldRefuse([demand], nowMs).length > 0;
  return {
    limits: demands.flatMap((demand) =>
      stateOf(ledger, demand, nowMs).map((state) => ({
        ...state,
        cost: demand.amount,
        refuses: refuses(demand),
      })),
    ),
    violations: ledger.wouldRefuse(
      now.filter(({ limit }) => !limit.shadow),
      nowMs,
    ),
  };
}
