import { wasDeletedSince } from "../../runtime/tenant-cache.ts";
import { meterUsage } from "../../runtime/usage-meter.ts";
import type { Exchange } from "../request/exchange.ts";

/** Counts a finished request in its tenant's usage, unless it reached no route or proved to be nobody's. */
export function countUsage(exchange: Exchange, isJobRun: boolean): void {
  const { caller, route, refusal, attempts, status = 0, call, cost } = exchange;
  const isRefused = refusal !== undefined && (attempts === 0 || refusal.isShed);
  if (!caller || !route || refusal?.code === "unauthorized" || (isJobRun && attempts === 0)) return;
  const isUnconfirmed = caller.keyHash !== undefined && !exchange.isKeyConfirmed;
  if (isUnconfirmed || wasDeletedSince(caller.tenant, exchange.startedAtMs)) return;
  const entry = {
    tenant: caller.tenant,
    plan: caller.plan,
    route: route.name,
    model: call?.model,
    tool: call?.tool,
    user: exchange.user,
    key: caller.key,
    isRequest: !isJobRun,
    refusedBy: isRefused ? (refusal.details.violated?.[0] ?? refusal.code) : undefined,
    isSuccess: attempts > 0 && exchange.outcome === "ok" && status < 400,
    ...cost,
  };
  meterUsage(entry, exchange.env, (work) => exchange.inBackground(work));
}
