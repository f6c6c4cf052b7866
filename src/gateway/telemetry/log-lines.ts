import { log, type LogFields } from "../../lib/util/log.ts";
import { PLAIN_LINES, PROGRESS_LINES, REFUSAL_LINES, Sampler } from "../../runtime/sampler.ts";
import { isDebugged } from "../../runtime/tenant-cache.ts";
import type { Exchange } from "../request/exchange.ts";
import { forLog } from "../request/pseudonyms.ts";
import { loggableReason } from "./reason.ts";

const TRACEPARENT = /^[\da-f]{2}-(?!0{32})([\da-f]{32})-[\da-f]{16}-[\da-f]{2}(?:-|$)/;

const refusals = new Sampler("refusals_skipped", REFUSAL_LINES);
const successes = new Sampler("successes_skipped", PLAIN_LINES);
const failures = new Sampler("failures_skipped", PLAIN_LINES);
const progress = new Sampler("progress_skipped", PROGRESS_LINES);

function isPicked(sampler: Sampler, exchange: Exchange): boolean {
  const nowMs = Date.now();
  const { tenant } = exchange;
  if (isDebugged(tenant, nowMs) || sampler.shouldLog(tenant, nowMs)) return true;
  const flush = sampler.flushSoon(nowMs);
  if (flush) exchange.inBackground(flush);
  return false;
}

/** What every line about a request begins with. */
function identityOf(exchange: Exchange): LogFields {
  const { id, headers, tenant, caller, route, notes } = exchange;
  return {
    request_id: id,
    trace_id: TRACEPARENT.exec(headers.get("traceparent") ?? "")?.[1],
    job_id: notes.job_id,
    tenant,
    plan: caller?.plan,
    user: forLog(exchange, exchange.user),
    session: forLog(exchange, exchange.session),
    route: route?.name,
  };
}

/** None for a line with figures of its own: those of a metered call, a stream or a job. */
function samplerOf({ outcome, status = 0, attempts, notes }: Exchange): Sampler | undefined {
  if (notes.usage ?? notes.channel ?? notes.job_id) return undefined;
  return outcome === "ok" && status < 400 && attempts <= 1 ? successes : failures;
}

export function logEnd(exchange: Exchange): void {
  const { outcome, method, status, call } = exchange;
  const refusal = outcome === exchange.refusal?.code ? exchange.refusal : undefined;
  const sampler = refusal ? refusals : samplerOf(exchange);
  if (sampler && !isPicked(sampler, exchange)) return;
  log("request", {
    ...identityOf(exchange),
    method,
    status,
    outcome,
    duration_ms: Date.now() - exchange.startedAtMs,
    model: forLog(exchange, call?.model),
    tool: forLog(exchange, call?.tool),
    ...exchange.notes,
    ...(refusal && {
      limit: refusal.details.violated?.[0],
      retry_after_ms: refusal.details.retryAfterMs,
      reason: refusal.status === 400 ? loggableReason(refusal.message) : undefined,
      cause: refusal.details.cause,
    }),
  });
}

export function logStreamOpen(exchange: Exchange, fields: LogFields): void {
  log("stream_open", { ...identityOf(exchange), ...fields });
}

/** Returns whether the line was written. */
export function logStreamProgress(exchange: Exchange, fields: LogFields): boolean {
  const isLogged = isPicked(progress, exchange);
  if (isLogged) log("stream_progress", { ...identityOf(exchange), ...fields });
  return isLogged;
}
