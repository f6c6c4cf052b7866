// The gateway's pure code, set up at a given size. Each step checks its own result.
import { ok } from "node:assert/strict";
import { CounterCache } from "../../../src/core/limits/counter-cache.ts";
import type { Descriptor } from "../../../src/core/limits/descriptor.ts";
import { LimitChecker } from "../../../src/core/limits/limit-checker.ts";
import type { CounterRecord } from "../../../src/core/limits/stored-counter.ts";
import { PROTOCOLS } from "../../../src/core/protocols/index.ts";
import { Scheduler, type Ticket } from "../../../src/core/scheduler/scheduler.ts";
import type { Capacity } from "../../../src/core/scheduler/types.ts";
import { Pipeline } from "../../../src/core/streams/pipeline.ts";
import { limitCostsOf } from "../../../src/policy/limit-costs.ts";
import type { Policy } from "../../../src/policy/policy.ts";
import type { PolicyInput } from "../../../src/policy/schema.ts";
import type { Database } from "../../../src/state/storage/database.ts";
import { SettingsStore } from "../../../src/state/tenant/settings-store.ts";
import { compileCustom } from "../../../src/state/tenant/settings.ts";
import { throwawayPolicy } from "../../scripts/lib/local-policy.ts";
import { losslessEvent } from "./events.ts";

/** Does one piece of work, and returns how many decisions or bytes that was. */
export type Step = (serial: number) => number;

const START_MS = Date.UTC(2030, 0, 1);
const HOUR_MS = 3_600_000;
/** The size in which RPC delivers a stream. */
const CHUNK_BYTES = 4096;
const SLOTS = 10;

function policyWith(input: Partial<PolicyInput>, per: "tenant" | "user" = "tenant"): Policy {
  return throwawayPolicy({
    auth: { default_plan: "any", jwt: { secret: "${JWT_SECRET}", audience: "sluicegate" } },
    plans: {
      any: { limits: { rate: { requests: "1000000/s", per }, inflight: { concurrent: 10, per } } },
    },
    upstreams: { any: { url: "https://upstream.example" } },
    routes: [{ name: "any", path: "/*", upstream: "any" }],
    ...input,
  }).policy;
}

/** A hundred steps take a millisecond. Counters take only whole ones, as a Worker's clock gives. */
function timeOf(serial: number): number {
  return START_MS + Math.floor(serial / 100);
}

function names(prefix: string, count: number): string[] {
  return Array.from({ length: count }, (_, index) => `${prefix}-${index}`);
}

function inRotation<Item>(items: readonly Item[], serial: number): Item {
  const item = items[serial % items.length];
  ok(item !== undefined);
  return item;
}

/** A map stands in for the table. It holds one limit, and is never swept or listed. */
function openLimitChecker(): LimitChecker {
  const rows = new Map<string, CounterRecord>();
  return new LimitChecker(
    new CounterCache({
      get: (_limit, partition) => rows.get(partition),
      put: (_limit, partition, record) => void rows.set(partition, record),
      count: () => rows.size,
      list: () => [],
      deleteFull() {},
      deleteLimit() {},
    }),
  );
}

function descriptorOf(tenant: string, plan: string, user?: string, team?: string): Descriptor {
  const request = { route: "any", path: "/", method: "GET", requestId: "", calls: [{}], cost: 1 };
  return {
    tenant,
    user,
    team,
    plan,
    basePlan: plan,
    isStream: false,
    lifetimeMs: HOUR_MS,
    ...request,
  };
}

function admit(
  policy: Policy,
  limitChecker: LimitChecker,
  tenant: string,
  user: string,
  nowMs: number,
): number {
  const plan = policy.planNameFor(tenant);
  const facts = descriptorOf(tenant, plan, user);
  const decision = limitChecker.decide(limitCostsOf(policy.plan(plan), facts), facts, nowMs);
  ok(decision.kind === "admitted");
  decision.holding?.release();
  return 1;
}

/** Each tenant is in the policy's table, and has a limit checker of its own. */
export function decideForTenants(count: number): Step {
  const tenants = names("tenant", count).map((name) => ({
    name,
    limitChecker: openLimitChecker(),
  }));
  const policy = policyWith({
    tenants: Object.fromEntries(tenants.map(({ name }) => [name, "any"])),
  });
  return (serial) => {
    const { name, limitChecker } = inRotation(tenants, serial);
    return admit(policy, limitChecker, name, "user", timeOf(serial));
  };
}

export function decideForPartitions(count: number): Step {
  const [policy, limitChecker, users] = [
    policyWith({}, "user"),
    openLimitChecker(),
    names("user", count),
  ];
  return (serial) =>
    admit(policy, limitChecker, "tenant", inRotation(users, serial), timeOf(serial));
}

/** A map stands in for the table of own limits, and for its index. */
function openLimitTable(): Database {
  const [records, values] = [new Map<unknown, unknown>(), new Map<string, unknown>()];
  const database: Partial<Database> = {
    write: (_query, _name, _fact, target, _shape, record) => void records.set(target, record),
    rows: <Row>(_query: string, _fact?: unknown, target?: unknown) =>
      (records.has(target) ? [{ record: records.get(target) }] : []) as Row[],
    get: <Value>(key: string) => values.get(key) as Value,
    put: (key, value) => void values.set(key, value),
  };
  return database as Database;
}

/** Each team has an own limit, and the first `calling` of them call in turn. */
export function decideForTeams(count: number, calling = count): Step {
  const [policy, limitChecker, teams] = [policyWith({}), openLimitChecker(), names("team", count)];
  const settings = new SettingsStore(openLimitTable());
  for (const name of teams) {
    const definition = { requests: "1000000/s", per: "team", when: { team: name } };
    for (const limit of compileCustom({ name, definition }, "own"))
      settings.targetedLimits.add(limit, { fact: "team", name });
  }
  return (serial) => {
    const nowMs = timeOf(serial);
    const facts = descriptorOf("tenant", "any", undefined, inRotation(teams, serial % calling));
    const limitCosts = limitCostsOf(settings.planOf(policy, facts, nowMs), facts);
    const decision = limitChecker.decide(limitCosts, facts, nowMs);
    ok(decision.kind === "admitted" && limitCosts.at(-1)?.limit.name === facts.team);
    decision.holding?.release();
    return 1;
  };
}

export function findRoute(count: number): Step {
  const routes = names("route", count).map((name) => ({
    name,
    path: `/api/${name}/*`,
    upstream: "any",
  }));
  const policy = policyWith({ routes });
  return (serial) => {
    const { name } = inRotation(routes, serial);
    const request = { method: "GET", path: `/api/${name}/items` };
    ok(policy.routesNear(request.path).find((route) => route.matchesHead(request))?.name === name);
    return 1;
  };
}

/** A step ends one call, which lets a waiter start, and queues a new one in its place. */
export function turnQueue(waiters: number, tenantCount: number): Step {
  const queue = {
    name: "any",
    reservedSlots: 0,
    weight: 1,
    queueMax: 2 * waiters,
    waitMsMax: HOUR_MS,
    lends: true,
  };
  const capacity: Capacity = {
    rates: [],
    slots: SLOTS,
    breaker: undefined,
    isAdaptive: false,
    refunds: true,
    classes: [queue],
  };
  const ports = {
    limitChecker: openLimitChecker(),
    random: Math.random,
    savedBreaker: undefined,
    saveBreaker() {},
  };
  const scheduler = new Scheduler(capacity, ports);
  const terms = {
    weight: 1,
    className: "any",
    requests: 1,
    slots: 1,
    reserve: undefined,
    patienceMs: undefined,
    supersedeKey: undefined,
    isRetry: false,
    lifetimeMs: HOUR_MS,
  };
  const granted: (() => Ticket)[] = [];
  const tenants = names("tenant", tenantCount);

  function arrive(serial: number, nowMs: number): void {
    const ask = { tenant: inRotation(tenants, serial), ...terms };
    const ticket = scheduler.arrive(ask, nowMs, ({ kind }) => {
      ok(kind === "granted");
      granted.push(() => ticket);
    });
  }

  for (let serial = 0; serial < SLOTS + waiters; serial++) arrive(serial, START_MS);
  return (serial) => {
    const nowMs = START_MS + serial;
    const ticket = granted.shift()?.();
    ticket?.report({ kind: "served" }, nowMs);
    ticket?.close({ wasSent: true, used: {}, brokeOff: false }, nowMs);
    arrive(SLOTS + waiters + serial, nowMs);
    ok(granted.length === SLOTS);
    return 1;
  };
}

export function relayEvents(eventBytes: number): Step {
  const event = Buffer.from(losslessEvent(0, "x".repeat(eventBytes - losslessEvent(0).length)));
  const options = policyWith({}).defaultRoute.stream;
  const place = { upstreamPath: "/", addedPrefix: "", strippedPrefix: "" };
  let sentBytes = 0;
  const pipeline = new Pipeline(
    "sse",
    options,
    PROTOCOLS.http.createInspector(options.rules, place),
    (bytes) => {
      sentBytes += bytes.length;
    },
  );
  return (serial) => {
    sentBytes = 0;
    for (let at = 0; at < event.length; at += CHUNK_BYTES) {
      pipeline.push(new Uint8Array(event.subarray(at, at + CHUNK_BYTES)), START_MS + serial);
    }
    ok(sentBytes === event.length);
    return sentBytes;
  };
}
