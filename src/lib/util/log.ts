const IDENTITY = [
  ...(["request_id", "trace_id", "job_id", "route"] as const),
  ...(["tenant", "plan", "user", "team", "session"] as const),
];
const STREAM_TOTALS = ["channel", "event_id", "events_in", "events_out", "bytes"] as const;
const REQUEST = [
  ...IDENTITY,
  ...(["method", "status", "duration_ms", "outcome", "limit", "retry_after_ms", "reason"] as const),
  ...(["cause", "shadow", "overflow", "unlimited", "errors", "essential_lost"] as const),
  ...(["decided_by", "cache", "cache_error"] as const),
  ...(["via", "unenforced"] as const),
  ...([
    "upstream",
    "preferred",
    "attempts",
    "fallback",
    "class",
    "queue_ms",
    "upstream_ms",
  ] as const),
  ...(["upstream_request_id", "model", "tool", "job_run", "attempt"] as const),
  ...(["tokens", "spend", "usage", "usage_ignored"] as const),
  ...STREAM_TOTALS,
  ...(["close_code", "events_conflated", "oversized_progress"] as const),
  ...(["messages_sent", "messages_delayed", "messages_unsent"] as const),
  ...(["blocked_ms", "lag_ms", "degradation"] as const),
];
const WEBHOOK = ["id", "type", "job_id", "tenant", "route", "cause"] as const;
const SKIPPED = ["tenant", "count"] as const;

/** Every event of the log, with the fields that it may have. docs/reference/logs.md explains them. */
export const LOG_EVENTS = {
  request: REQUEST,
  stream_open: [...IDENTITY, "channel", "event_id"],
  stream_progress: [...IDENTITY, ...STREAM_TOTALS, "skipped"],
  job: ["request_id", "job_id", "tenant", "user", "team", "route", "outcome", "attempt", "cause"],
  decision: ["request_id", "tenant", "user", "team", "route", "plan", "decision", "limits"],
  breaker: ["upstream", "outcome"],
  partition_overflow: ["tenant", "limit"],
  alert: ["type", "event_id", "job_id", "tenant", "upstream", "limit"],
  job_not_run: ["job_id", "tenant", "status", "cause"],
  notice_failed: WEBHOOK,
  notice_lost: WEBHOOK,
  refusals_skipped: SKIPPED,
  successes_skipped: SKIPPED,
  failures_skipped: SKIPPED,
  progress_skipped: SKIPPED,
  jwks_failed: ["cause"],
  usage_lost: ["tenant", "requests", "tokens", "cause"],
  monitor_unreachable: ["cause"],
  tenant_deleted: ["tenant"],
} as const;

export type LogEvent = keyof typeof LOG_EVENTS;

/** The fields of one event's line. Those that are undefined are left out of it. */
export type EventFields<Event extends LogEvent> = {
  readonly [Field in (typeof LOG_EVENTS)[Event][number]]?: unknown;
};

/** The fields of the line that ends a request. */
export type RequestLogFields = EventFields<"request">;

/** Writes one JSON object on one line, so that nothing a caller sends can forge another line. */
export function log<Event extends LogEvent>(event: Event, fields: EventFields<Event>): void {
  console.log(JSON.stringify({ event, time: new Date().toISOString(), ...fields }));
}
