// The policy of a run. Its figures are plain numbers, so that the checks need no product code to read them.
import { randomUUID } from "node:crypto";

export const SECRETS = {
  JWT_SECRET: randomUUID(),
  ADMIN_TOKEN: randomUUID(),
  KEY_SECRET: randomUUID(),
};

/** The Worker that has the objects, and further ones that are bound to them. */
export const ISOLATES = ["gateway", "front-1", "front-2"] as const;
export type Isolate = (typeof ISOLATES)[number];

/** Tells the upstream which call a request is. */
export const CALL_HEADER = "x-call";

export const BODY_BYTES_MAX = 64 * 1024;
export const EVENT_BYTES_MAX = 48 * 1024;
export const PROGRESS_BYTES_MAX = 1024;
export const MESSAGE_BYTES_MAX = 32 * 1024;
const SOCKET_BUFFER_BYTES = 256 * 1024;
export const QUEUE_MAX = 16;
/** Both the wait for an upstream's headers and that for a client who has stopped reading. */
export const TIMEOUT_MS = 3000;
export const OUTPUT_TOKENS_MAX = 100;
/** Two balances that never run out count what a tenant has been charged. */
export const ODOMETER = 1_000_000_000;
/** The same for money. */
export const SPEND_ODOMETER = 10_000;
/** The mock provider's price, for a million tokens. */
export const PRICE = { input: 2, output: 10 };
/** What its model would write, if no cap stopped it. The least is more than any stream shows. */
export const BILLED_OUTPUT = { min: 600, max: 4000 };
/** How long a hold outlives its admission if nobody renews or settles it. */
export const HOLD_MS = 30_000;

/** A changed policy has the other of these scales, by which most limits are multiplied. */
export const SCALES = [1, 2] as const;

export const ALGORITHMS = [
  "token-bucket",
  "sliding-window",
  "fixed-window",
  "leaky-bucket",
] as const;
export type Algorithm = (typeof ALGORITHMS)[number];

export interface Rate {
  readonly algorithm: Algorithm;
  readonly amount: number;
  readonly periodMs: number;
}

export const LEAKY_WAIT_MS = 750;
export const tenantRate = (algorithm: Algorithm): Rate => ({
  algorithm,
  amount: 12,
  periodMs: 3000,
});
export const USER_RATE: Rate = { algorithm: "token-bucket", amount: 9, periodMs: 3000 };
export const TOKEN_RATE: Rate = { algorithm: "token-bucket", amount: 200, periodMs: 20_000 };
export const SCARCE_RATE: Rate = { algorithm: "token-bucket", amount: 1, periodMs: 5000 };
export const NARROW_RATE: Rate = { algorithm: "token-bucket", amount: 2, periodMs: 4000 };
/** Fast enough for leases, which a leaky bucket never gives. */
export const HOT_RATE = { amount: 240, periodMs: 2000 };
export const HOT_SLOTS = 48;
export const SLOTS = { inflight: 3, viewers: 2, backlog: 2, running: 1, pool: 3, works: 8 };

export const ROUTES = {
  plain: { upstream: "open" },
  scarce: { upstream: "open" },
  pooled: { upstream: "pool" },
  narrow: { upstream: "narrow" },
  spared: { upstream: "narrow", fallback: [{ upstream: "open" }] },
  events: { upstream: "open" },
  lines: { upstream: "pool" },
  mcp: { upstream: "open", protocol: "mcp" },
  chat: { upstream: "pool", protocol: "openai", allow: `header:${CALL_HEADER}` },
  billed: {
    upstream: "provider",
    protocol: "openai",
    allow: `header:${CALL_HEADER}`,
    default_output: BILLED_OUTPUT.min,
  },
  download: { upstream: "pool" },
  socket: { upstream: "open" },
  held: { upstream: "held" },
  brittle: { upstream: "brittle" },
  job: { upstream: "works", jobs: true, job_attempts: 3, job_backoff: "50ms" },
} as const;
export type RouteName = keyof typeof ROUTES;

export const isChat = (route: RouteName): boolean => route === "chat" || route === "billed";

/** A job's attempts outlive its submission, and so have a count of their own. */
export const LIVE_ROUTES = Object.keys(ROUTES).filter((name) => name !== "job");

function written({ algorithm, amount, periodMs }: Rate, scale: number, meter = "requests"): object {
  const wait = algorithm === "leaky-bucket" ? `${LEAKY_WAIT_MS}ms` : undefined;
  return { [meter]: `${amount * scale}/${periodMs}ms`, algorithm, wait };
}

const ODOMETERS = {
  requests: { requests: `${ODOMETER}/total` },
  tokens: { tokens: `${ODOMETER}/total` },
};

function busyLimits(algorithm: Algorithm, scale: number): object {
  return {
    rate: written(tenantRate(algorithm), scale),
    each: { ...written(USER_RATE, scale), per: "user" },
    scarce: { ...written(SCARCE_RATE, scale), when: { route: "scarce" } },
    budget: written(TOKEN_RATE, scale, "tokens"),
    inflight: { concurrent: SLOTS.inflight * scale, when: { route: LIVE_ROUTES } },
    viewers: { streams: SLOTS.viewers * scale },
    backlog: { jobs: SLOTS.backlog * scale },
    running: { concurrent: SLOTS.running * scale, when: { route: "job" } },
    ...ODOMETERS,
  };
}

function hotLimits(algorithm: Algorithm, scale: number): object {
  return {
    rate: written({ ...HOT_RATE, algorithm }, scale),
    inflight: { concurrent: HOT_SLOTS * scale },
    ...ODOMETERS,
  };
}

/** Two rates, so that a wait must be the longer one's. */
function loneLimits(algorithm: Algorithm, scale: number): object {
  return {
    rate: written({ algorithm, amount: 1, periodMs: 1700 }, scale),
    slow: written({ algorithm: "sliding-window", amount: 3, periodMs: 6500 }, scale),
    budget: written({ algorithm: "token-bucket", amount: 150, periodMs: 4000 }, scale, "tokens"),
  };
}

const PAYING_LIMITS = {
  credit: { spend: "0/total" },
  spend: { spend: `${SPEND_ODOMETER}/total` },
  tokens: { tokens: `${ODOMETER}/total` },
};

export function policyFor(upstreamUrl: string, scale: number): object {
  const upstream = (name: string, rest: object = {}): [string, object] => [
    name,
    { url: `${upstreamUrl}/${name}`, timeout: `${TIMEOUT_MS}ms`, ...rest },
  ];
  const plans = ALGORITHMS.flatMap((algorithm): [string, object][] => [
    [`busy-${algorithm}`, { limits: busyLimits(algorithm, scale) }],
    [`hot-${algorithm}`, { limits: hotLimits(algorithm, scale) }],
    [`lone-${algorithm}`, { limits: loneLimits(algorithm, scale) }],
  ]);
  return {
    auth: { default_plan: "busy-token-bucket", jwt: { secret: "${JWT_SECRET}", audience: false } },
    plans: {
      ...Object.fromEntries(plans),
      keyed: { limits: { viewers: { streams: 8 } } },
      paying: { limits: PAYING_LIMITS },
    },
    upstreams: Object.fromEntries([
      upstream("open"),
      upstream("provider", { timeout: "1min", prices: { "*": PRICE } }),
      upstream("pool", {
        capacity: { concurrent: SLOTS.pool * scale, adaptive: false },
        classes: { live: { queue: QUEUE_MAX, wait: "20s" } },
      }),
      upstream("narrow", {
        capacity: { requests: `${NARROW_RATE.amount * scale}/${NARROW_RATE.periodMs}ms` },
        breaker: { failures: 3, cooldown: "300ms" },
        retries: 1,
      }),
      upstream("held", {
        capacity: { concurrent: 1, adaptive: false },
        classes: { live: { queue: QUEUE_MAX, wait: "20s" } },
      }),
      upstream("brittle", {
        capacity: { concurrent: 8 },
        classes: { live: { queue: QUEUE_MAX, wait: "20s" } },
        breaker: { failures: 3, cooldown: "2s" },
      }),
      upstream("works", {
        capacity: { concurrent: SLOTS.works * scale, adaptive: false },
        classes: { background: {} },
      }),
    ]),
    routes: Object.entries(ROUTES).map(([name, route]) => ({
      ...route,
      name,
      path: `/${name}/*`,
      strip_prefix: true,
      max_body: BODY_BYTES_MAX,
      socket: { buffer: SOCKET_BUFFER_BYTES, max_message: MESSAGE_BYTES_MAX },
      stream: {
        interval: "50ms",
        heartbeat: "200ms",
        stall: `${TIMEOUT_MS}ms`,
        max_event: EVENT_BYTES_MAX,
        max_progress: PROGRESS_BYTES_MAX,
      },
    })),
  };
}
