import type { Ledger } from "../limits/ledger.ts";
import { partitionKey } from "../limits/limit.ts";
import type { Who } from "../policy/facts.ts";
import { partitionOf, type Plan } from "../policy/plans.ts";
import type { LimitState } from "./rpc.ts";

/** Every limit of a plan, as it stands for one caller. */
export function readLimitStates(ledger: Ledger, plan: Plan, who: Who, nowMs: number): LimitState[] {
  return plan.limits.flatMap((limit) => {
    const demand = { limit, partition: partitionOf(limit, who, {}), amount: 0 };
    const rate = "rate" in limit ? limit.rate : undefined;
    return ledger.read([demand], nowMs).map((reading) => ({
      ...reading,
      jobCountKey: limit.meter === "jobs" ? partitionKey(demand) : undefined,
      algorithm: rate?.algorithm,
      burst: rate?.algorithm === "token-bucket" ? rate.capacity : undefined,
      per: limit.per.length > 0 ? limit.per : ["tenant"],
      when: limit.when,
    }));
  });
}
