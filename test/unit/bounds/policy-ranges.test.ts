import { expect, test } from "vitest";
import { DAY_MS, KIB, MIB } from "../../../src/lib/util/units.ts";
import { parsePolicy } from "../../../src/policy/load.ts";

const GIB = 1024 * MIB;
const MINUTE_MS = 60_000;
const WEEK_MS = 7 * DAY_MS;

/** How a value is written, and the smallest step past a bound. */
const WHOLE = { write: (count) => count, step: 1 };
const MS = { write: (ms) => `${ms}ms`, step: 1 };
const FINE = { write: (number) => number, step: 0.0001 };

function policyWith(path, value) {
  const route = (name, more) => ({ name, path: `/${name}`, upstream: "api", ...more });
  const policy = {
    auth: { default_plan: "free", jwt: { secret: "${SECRET}", audience: false } },
    plans: { free: { limits: { paced: { requests: "1/s", algorithm: "leaky-bucket" } } } },
    upstreams: { api: { url: "https://api.example.com", classes: { live: {} } } },
    routes: [route("plain"), route("llm", { protocol: "openai" }), route("job", { jobs: true })],
  };
  const keys = path.split(".");
  keys.slice(0, -1).reduce((table, key) => (table[key] ??= {}), policy)[keys.at(-1)] = value;
  return parsePolicy(policy, { SECRET: "a-development-secret" });
}

const errorsWith = (path, value) => policyWith(path, value).errors ?? [];

test.each([
  ["plans.free.weight", 0.001, 1e6, FINE],
  ["plans.free.max_output", 1, 1e7, WHOLE],
  ["plans.free.limits.some.concurrent", 0, 1e9, WHOLE],
  ["plans.free.limits.some.streams", 0, 1e9, WHOLE],
  ["plans.free.limits.some.jobs", 0, 1e9, WHOLE],
  ["plans.free.limits.paced.wait", 0, 10 * MINUTE_MS, MS],
  ["upstreams.api.timeout", 1, WEEK_MS, MS],
  ["upstreams.api.breaker.cooldown", 10, DAY_MS, MS],
  ["upstreams.api.retries", 0, 10, WHOLE],
  ["upstreams.api.capacity.concurrent", 0, 1e9, WHOLE],
  ["upstreams.api.classes.live.weight", 0.001, 1e6, FINE],
  ["upstreams.api.classes.live.queue", 0, 100_000, WHOLE],
  ["upstreams.api.classes.live.wait", 0, DAY_MS, MS],
  ["jobs.storage", 4 * KIB, 4 * GIB, WHOLE],
  ["jobs.retention", 100, 90 * DAY_MS, MS],
  ["jobs.deadline", 1, WEEK_MS, MS],
  ["routes.0.cost", 1, 1e9, WHOLE],
  ["routes.0.reserve.tokens", 0, 1e9, WHOLE],
  ["routes.0.reserve.spend", 0, 4e6, FINE],
  ["routes.0.max_body", 0, 5 * GIB, WHOLE],
  ["routes.0.max_duration", 1, WEEK_MS, MS],
  ["routes.0.refusal.status", 200, 599, WHOLE],
  ["routes.0.stream.interval", 0, WEEK_MS, MS],
  ["routes.0.stream.step", 0.0001, 100, FINE],
  ["routes.0.stream.buffer", KIB, 8 * MIB, WHOLE],
  ["routes.0.stream.max_event", 64, 16 * MIB, WHOLE],
  ["routes.0.stream.max_progress", 64, MIB, WHOLE],
  ["routes.0.stream.heartbeat", 10, WEEK_MS, MS],
  ["routes.0.stream.stall", 10, WEEK_MS, MS],
  ["routes.0.stream.degrade.lag", 10, WEEK_MS, MS],
  ["routes.0.stream.degrade.after", 10, WEEK_MS, MS],
  ["routes.1.default_output", 1, 1e7, WHOLE],
  ["routes.2.job_attempts", 1, 100, WHOLE],
  ["routes.2.job_backoff", 1, 5 * MINUTE_MS, MS],
])("%s goes from %d to %d", (path, least, most, { write, step }) => {
  const complaint = expect.arrayContaining([
    expect.stringContaining(`${path.split(".").at(-1)}: `),
  ]);
  const errors = [least - step, least, most, most + step].map((it) => errorsWith(path, write(it)));
  expect(errors).toEqual([complaint, [], [], complaint]);
});

test.each([
  ["routes.0.name", 64, (length) => "n".repeat(length)],
  ["routes.1.fallback", 8, (length) => Array.from({ length }, (_, at) => ({ model: `m${at}` }))],
  [
    "routes.0.auth",
    256,
    (length) => ({ header: "x-key", secret: "${SECRET}", tenant: "t".repeat(length) }),
  ],
])("%s takes a length of %i, and no more", (path, most, valueOf) => {
  expect([most, most + 1].map((length) => errorsWith(path, valueOf(length)).length)).toEqual([
    0, 1,
  ]);
});
