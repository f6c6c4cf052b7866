import type { Observed } from "../request/scope.ts";
import type { Telemetry } from "./telemetry.ts";

/** Counts a finished request in its tenant's usage, unless it reached no route or proved to be nobody's. */
export function countUsage({ tenants, usage: meter }: Telemetry, scope: Observed): void {
  const { caller, route, refusal, call, user, team, usage, isJobRun, isKeyConfirmed } = scope.notes;
  const { attempts = 0, status = 0, isFromCache = false } = scope.notes;
  // A request that lost its slot ends with a 503, but was admitted and reached its upstream.
  const isShed = refusal?.isShed === true && scope.interruption !== "limiter_unavailable";
  const isRefused = refusal !== undefined && (attempts === 0 || isShed);
  if (!caller || !route || refusal?.code === "unauthorized" || (isJobRun && attempts === 0)) return;
  const isUnconfirmed = caller.keyHash !== undefined && !isKeyConfirmed;
  if (isUnconfirmed || tenants.wasDeletedSince(caller.tenant, scope.startedAtMs)) return;
  const entry = {
    tenant: caller.tenant,
    plan: caller.plan,
    route: route.name,
    model: usage?.attempts.at(-1)?.model ?? call?.model,
    tool: call?.tool,
    user,
    team,
    key: caller.key,
    isRequest: !isJobRun,
    refusedBy: isRefused ? (refusal.details.violated?.[0] ?? refusal.code) : undefined,
    isSuccess: (attempts > 0 || isFromCache) && scope.outcome === "ok" && status < 400,
    isInLedger: usage?.isInLedger,
    isChargedLater: usage?.isInLedger && usage.basis === undefined,
    tokens: usage?.charged.tokens,
    spend: usage?.charged.spend,
  };
  meter.add(entry, scope.waitUntil, scope.notes.permit);
}
