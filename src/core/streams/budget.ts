import { memoryBudget, type Share } from "../../lib/util/byte-budget.ts";

const RELAYS = "relays";

/** The relays' part of the isolate's memory. An object that restarts drops these shares, and no others. */
export const streamBudget = {
  share: (tenant: string): Share => memoryBudget.share(tenant, RELAYS),
  reset: (tenant: string): void => memoryBudget.reset(tenant, RELAYS),
};
