import { counter, gauge, histogram, type Metric } from "./metric.ts";

/* Every metric, in the order of the manual. Their names and labels are public, and only ever grow. */

const FAST_S = [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1];
const SLOW_S = [0.01, 0.05, 0.25, 1, 2.5, 5, 10, 30, 60, 300];
const LONG_S = [0.1, 1, 5, 15, 60, 300, 900, 1800, 3600];
const BYTES = [64, 256, 1024, 4096, 16_384, 65_536, 262_144, 1_048_576];

const ROUTE = ["route"] as const;
const TENANT = ["tenant"] as const;
const UPSTREAM = ["upstream"] as const;
const QUEUE = ["upstream", "class"] as const;
const PURCHASE = ["upstream", "model", "plan"] as const;
const OVERHEAD = ["upstream", "cause"] as const;

export const ADMISSION = {
  requests: counter("requests_total", "Requests, as admitted or by their refusal's code.", [
    "route",
    "plan",
    "outcome",
  ]),
  shadowRefusals: counter(
    "shadow_refusals_total",
    "Requests that a shadow limit would have refused.",
    ["route", "plan", "limit"],
  ),
  overflows: counter(
    "partition_overflows_total",
    "Decisions by a limit's shared count, as it had no room for the caller's own.",
    ["plan", "limit"],
  ),
  unlimited: counter(
    "unlimited_requests_total",
    "Requests let through because an object could not be reached.",
    ROUTE,
  ),
  edgeDecisions: counter(
    "edge_decisions_total",
    "Requests that a lease admitted or a ration refused, with no call to the tenant's object.",
    ["by"],
  ),
  globalRefusals: counter(
    "global_refusals_total",
    "Requests that a limit over all tenants refused.",
    ["limit"],
  ),
  globalUsed: gauge("global_used_ratio", "How much of a limit over all tenants is used.", [
    "limit",
  ]),
  globalHeld: gauge("global_held_ratio", "How much of it calls in flight and leases hold.", [
    "limit",
  ]),
  gateSeconds: histogram(
    "gate_seconds",
    "From arrival to the decision, without queues and pacing.",
    ROUTE,
    FAST_S,
  ),
};

export const CACHE = {
  answers: counter("cache_answers_total", "Answers on routes with a cache, by its part in them.", [
    "route",
    "result",
  ]),
  errors: counter("cache_errors_total", "Calls to the Cache API that failed or were late.", ROUTE),
};

const byTenant = (what: string): string => `${what} of the heaviest tenants, and of all others.`;

export const TENANTS = {
  requests: counter("tenant_requests_total", byTenant("Requests"), TENANT),
  refused: counter("tenant_refusals_total", byTenant("Refusals"), TENANT),
  tokens: counter("tenant_tokens_total", byTenant("Tokens"), TENANT),
  spend: counter("tenant_spend_total", byTenant("Spend"), TENANT, "nanos"),
};

export const STREAMS = {
  open: gauge("streams_open", "Streams that are open now.", ["route", "channel"]),
  seconds: histogram("stream_lifetime_seconds", "How long a stream was open.", ROUTE, LONG_S),
  endings: counter("stream_endings_total", "Streams that ended, by reason.", ["route", "reason"]),
  eventsIn: counter("stream_events_in_total", "Events read from upstreams.", ROUTE),
  eventsOut: counter("stream_events_sent_total", "Events sent on.", ROUTE),
  messages: counter(
    "socket_messages_total",
    "Messages from WebSockets' clients: passed at once, delayed by a limit, or unsent at the close.",
    ["route", "outcome"],
  ),
  conflated: counter(
    "stream_events_conflated_total",
    "Events that a later one of their key replaced.",
    ROUTE,
  ),
  oversized: counter(
    "stream_events_oversized_total",
    "Progress that was dropped for being above max_progress.",
    ROUTE,
  ),
  unparsable: counter(
    "stream_events_unparsable_total",
    "Events that the relay had to read, and found to be broken JSON.",
    ROUTE,
  ),
  eventBytes: histogram("stream_event_bytes", "The size of an event.", ROUTE, BYTES),
  buffered: gauge("stream_buffered_bytes", "What open streams have buffered.", ROUTE),
  bufferPeak: histogram(
    "stream_buffer_peak_bytes",
    "The most that a stream had buffered.",
    ROUTE,
    BYTES,
  ),
  bufferWait: histogram(
    "stream_buffer_wait_seconds",
    "How long a batch of events waited in the buffer.",
    ROUTE,
    SLOW_S,
  ),
  blocked: histogram(
    "stream_blocked_seconds",
    "How long, in all, a stream waited for its client to read.",
    ROUTE,
    SLOW_S,
  ),
  lag: histogram(
    "stream_lag_seconds",
    "The age of an event that names its birth time, when it was sent.",
    ROUTE,
    SLOW_S,
  ),
  degraded: gauge("streams_degraded", "Open streams at degradation level 1 or 2.", [
    "route",
    "level",
  ]),
};

export const UPSTREAMS = {
  arrivals: counter(
    "upstream_arrivals_total",
    "Attempts that asked for a place at an upstream.",
    QUEUE,
  ),
  completions: counter(
    "upstream_completions_total",
    "Attempts that were sent and have ended, well or not.",
    QUEUE,
  ),
  shed: counter(
    "upstream_shed_total",
    "Attempts that got no place. The code queue_timeout marks those that expired.",
    ["upstream", "class", "code"],
  ),
  answers: counter(
    "upstream_answers_total",
    "Answers by status: 429, a class such as 2xx, timeout or unreachable.",
    ["upstream", "status"],
  ),
  retries: counter("upstream_retries_total", "Attempts that repeated a failed one.", UPSTREAM),
  poolCalls: counter(
    "pool_calls_total",
    "Requests sent to a member of a pool, by whether it is the one that their tenant prefers.",
    ["route", "upstream", "preferred"],
  ),
  active: gauge("upstream_active", "Calls in flight.", UPSTREAM),
  waitSeconds: histogram(
    "upstream_wait_seconds",
    "How long an attempt waited for its place.",
    QUEUE,
    SLOW_S,
  ),
  firstByteSeconds: histogram(
    "upstream_first_byte_seconds",
    "From sending to the response's headers.",
    UPSTREAM,
    SLOW_S,
  ),
  slotsInUse: gauge("upstream_slots_in_use", "Slots that are taken.", UPSTREAM),
  limit: gauge("upstream_slot_limit", "Slots that may be taken now, after adaptation.", UPSTREAM),
  queueLength: gauge("upstream_queue_length", "Attempts that are waiting.", QUEUE),
  queueAge: gauge("upstream_queue_oldest_seconds", "How long the oldest waiter has waited.", QUEUE),
  breaker: gauge(
    "upstream_breaker_state",
    "0 while closed, 1 while probing, 2 while open.",
    UPSTREAM,
  ),
  quotaUsed: gauge(
    "upstream_quota_used_ratio",
    "The fullest of the provider's quotas and the upstream's rates.",
    UPSTREAM,
  ),
  scale: gauge("upstream_scale", "The scale verdict: 1 for up, 0 for hold, -1 for down.", [
    "upstream",
    "reason",
  ]),
};

export const JOBS = {
  unfinished: gauge("jobs", "Jobs that are pending or running.", ["upstream", "status"]),
  oldestPending: gauge("jobs_oldest_pending_seconds", "The age of the oldest pending job.", []),
  accepted: counter("jobs_accepted_total", "Jobs that were stored.", ROUTE),
  finished: counter(
    "jobs_finished_total",
    "Jobs that reached a final status. Dead letters have the status dead.",
    ["route", "status"],
  ),
  retries: counter(
    "job_retries_total",
    "Attempts after which a job went back to its queue.",
    ROUTE,
  ),
  runSeconds: histogram("job_run_seconds", "How long an attempt at a job took.", ROUTE, LONG_S),
  deliverySeconds: histogram(
    "job_delivery_seconds",
    "From a job's finish to its notice, its last event or a fetch of its result.",
    ["route", "channel"],
    SLOW_S,
  ),
};

export const MONEY = {
  tokens: counter("tokens_total", "Tokens of all attempts.", PURCHASE),
  spend: counter(
    "spend_total",
    "Spend of all attempts, in the currency of the prices.",
    PURCHASE,
    "nanos",
  ),
  results: counter(
    "results_total",
    "Metered answers that were whole, successful and not empty.",
    PURCHASE,
  ),
  spendPerResult: gauge("spend_per_result", "All spend so far, divided by all results.", PURCHASE),
  overheadTokens: counter(
    "overhead_tokens_total",
    "Tokens of retries, and of empty or unfinished answers.",
    OVERHEAD,
  ),
  overheadSpend: counter(
    "overhead_spend_total",
    "Spend on retries, and on empty or unfinished answers.",
    OVERHEAD,
    "nanos",
  ),
  overheadShare: gauge(
    "overhead_spend_ratio",
    "The share of all spend so far that went to that cause.",
    OVERHEAD,
  ),
  budgetUsed: gauge(
    "budget_used_ratio",
    "The fullest of the tenants' daily and monthly budgets, from half full.",
    ["tenant", "limit"],
  ),
};

export const TELEMETRY = {
  dropped: counter(
    "telemetry_dropped_total",
    "What telemetry left out to stay within its bounds: series or alerts.",
    ["kind"],
  ),
};

export const METRICS = [
  ADMISSION,
  CACHE,
  TENANTS,
  STREAMS,
  UPSTREAMS,
  JOBS,
  MONEY,
  TELEMETRY,
].flatMap((group) => Object.values<Metric>(group));
