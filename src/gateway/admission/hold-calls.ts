import type { ChargedCost } from "../../core/cost/charge.ts";
import type { UsageRecord } from "../../core/cost/usage-record.ts";
import type { HoldRequest } from "../../core/limits/descriptor.ts";
import { sleep } from "../../lib/util/sleep.ts";
import type { Env } from "../../runtime/env.ts";
import { tenantObject } from "../../runtime/objects.ts";
import type { HoldSettlement } from "../../state/tenant/rpc.ts";
import type { Scope } from "../request/scope.ts";
import { CostMeter } from "./cost-meter.ts";
import type { Quote } from "./quote.ts";

/** The pauses between later tries. They end within the 30 s that the runtime gives an answered request. */
const RETRY_DELAYS_MS = [250, 750, 2000, 4000, 8000, 10_000];

/**
 * Settles a hold by its id, through a fresh stub, as one that has failed stays broken. Resolves after
 * one try. If that failed, it goes on in the background, and if all tries fail the hold expires.
 */
export async function settleById(
  env: Env,
  tenant: string,
  settlement: HoldSettlement,
  scope: Scope,
  delaysMs: readonly number[] = RETRY_DELAYS_MS,
): Promise<void> {
  try {
    await tenantObject(env, tenant).settleHold(settlement);
  } catch {
    const [delayMs, ...later] = delaysMs;
    if (delayMs === undefined) return;
    // The scope's own timers stop when it ends.
    scope.waitUntil(sleep(delayMs).then(() => settleById(env, tenant, settlement, scope, later)));
  }
}

export function chargedCost({
  charged,
  counts,
  basis = "estimated",
}: Omit<UsageRecord, "attempts">): ChargedCost {
  return { tokens: charged.tokens ?? 0, spend: charged.spend, counts, basis };
}

export function holdRequestOf(quote: Quote, upstream: string): HoldRequest {
  const ifExpired = chargedCost(new CostMeter(quote).soFar());
  return { id: crypto.randomUUID(), upstream, ifExpired };
}
