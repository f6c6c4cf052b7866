import { fromNanos } from "../../core/cost/money.ts";
import { log, type RequestLogFields } from "../../lib/util/log.ts";
import type { RequestNotes } from "../request/notes.ts";
import { forLog } from "../request/pseudonyms.ts";
import type { Observed } from "../request/scope.ts";
import { loggableReason } from "./reason.ts";
import type { Telemetry } from "./telemetry.ts";

const TRACEPARENT = /^[\da-f]{2}-(?!0{32})([\da-f]{32})-[\da-f]{16}-[\da-f]{2}(?:-|$)/;

type LineKind = keyof Telemetry["samplers"];

/** Decides whether a line of a sampled kind is written. One that is not is counted. */
export function isSampled(
  { samplers, tenants }: Telemetry,
  kind: LineKind,
  scope: Observed,
): boolean {
  const nowMs = Date.now();
  const { tenant } = scope.notes;
  if (tenants.isDebugged(tenant, nowMs) || samplers[kind].shouldLog(tenant, nowMs)) return true;
  const flush = samplers[kind].flushSoon(nowMs);
  if (flush) scope.waitUntil(flush);
  return false;
}

/** The fields that every line about a request begins with. */
export function identityOf({ id, notes }: Observed): RequestLogFields {
  return {
    request_id: id,
    trace_id: TRACEPARENT.exec(notes.traceparent ?? "")?.[1],
    job_id: notes.jobId,
    tenant: notes.tenant,
    plan: notes.caller?.plan,
    user: forLog(notes, notes.user),
    team: forLog(notes, notes.team),
    session: forLog(notes, notes.session),
    route: notes.route?.name,
  };
}

/** The sampler of a request that was not refused. A metered call, a stream or a job is always logged. */
function kindOf(notes: RequestNotes, outcome: string | undefined): LineKind | undefined {
  const { usage, isStream, jobId, status = 0, attempts = 0 } = notes;
  if (usage?.basis ?? isStream ?? jobId) return undefined;
  return outcome === "ok" && status < 400 && attempts <= 1 ? "successes" : "failures";
}

export function logEnd(telemetry: Telemetry, scope: Observed): void {
  const { outcome, notes } = scope;
  const { method, status, call, usage } = notes;
  const refusal = outcome === notes.refusal?.code ? notes.refusal : undefined;
  const kind = refusal ? "refusals" : kindOf(notes, outcome);
  if (kind && !isSampled(telemetry, kind, scope)) return;
  const { tokens, spend } = usage?.charged ?? {};
  log("request", {
    ...identityOf(scope),
    method,
    status,
    outcome,
    duration_ms: Date.now() - scope.startedAtMs,
    model: forLog(notes, call?.model),
    tool: forLog(notes, call?.tool),
    shadow: notes.shadowed,
    unlimited: notes.isUnlimited,
    ...scope.logFields,
    tokens,
    spend: spend === undefined ? undefined : fromNanos(spend),
    usage: usage?.basis,
    usage_ignored: usage?.hadBadFigure || undefined,
    ...(refusal && {
      limit: refusal.details.violated?.[0],
      retry_after_ms: refusal.details.retryAfterMs,
      reason: refusal.status === 400 ? loggableReason(refusal.message) : undefined,
      cause: refusal.details.cause,
    }),
  });
}
