import type { RunRecord } from "../record.ts";
import { checkBounds } from "./bounds.ts";
import { Findings } from "./findings.ts";
import { checkJobs } from "./jobs.ts";
import { checkKeys } from "./keys.ts";
import { checkLimits } from "./limits.ts";
import { checkBills, checkBudgets } from "./money.ts";
import { checkRefusals } from "./refusals.ts";
import { checkSlots } from "./slots.ts";
import { checkStreams } from "./streams.ts";
import { checkTenants } from "./tenants.ts";
import { checkWaits } from "./waits.ts";

/** In the order of docs/guarantees.md, where `keys` is "When a change holds". */
const CHECKS = {
  limits: checkLimits,
  refusals: checkRefusals,
  slots: checkSlots,
  waits: checkWaits,
  streams: checkStreams,
  bounds: checkBounds,
  jobs: checkJobs,
  tenants: checkTenants,
  budgets: checkBudgets,
  bills: checkBills,
  keys: checkKeys,
};

export type PromiseName = keyof typeof CHECKS;
export const PROMISES = Object.keys(CHECKS) as PromiseName[];

export function checkPromise(promise: PromiseName, record: RunRecord): Findings {
  const findings = new Findings();
  CHECKS[promise](record, findings);
  return findings;
}
