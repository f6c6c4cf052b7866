import { afterEach, beforeEach, expect, test, vi } from "vitest";
import {
  MESSAGE_OVERHEAD_BYTES,
  MessageQueue,
} from "../../../../src/core/streams/message-queue.ts";
import { SocketLimiter } from "../../../../src/gateway/admission/socket-limiter.ts";
import { Scope } from "../../../../src/gateway/request/scope.ts";
import { ByteBudget } from "../../../../src/lib/util/byte-budget.ts";
import { sleep } from "../../../../src/lib/util/sleep.ts";
import { AuditLog } from "../../../../src/state/storage/audit-log.ts";
import { openAdmin, operatorOf } from "../../../../src/state/tenant/open-admin.ts";
import { Leases } from "../../../../src/state/tenant/leases.ts";
import { TenantLimiter } from "../../../../src/state/tenant/limiter.ts";
import { OpenStreams } from "../../../../src/state/tenant/open-streams.ts";
import { SettingsStore } from "../../../../src/state/tenant/settings-store.ts";
import { fakeStore } from "../../state/rig.ts";
import { openLimitChecker, START_MS } from "../../support/ledger.ts";
import { parseWith } from "../../support/policy.ts";

const HOP_MS = 2;
const BUFFER_BYTES = 100_000;
const SOCKET = {
  tenant: "acme",
  plan: "free",
  basePlan: "free",
  route: "api",
  path: "/api/a",
  method: "GET",
  calls: [{}],
  cost: 3,
  isStream: true,
  isSocket: true,
  lifetimeMs: 86_400_000,
};

beforeEach(() => void vi.useFakeTimers({ now: START_MS }));
afterEach(() => void vi.useRealTimers());
const pass = (ms) => vi.advanceTimersByTimeAsync(ms);
const lent = (action) => ({ dup: () => Object.assign(action, { [Symbol.dispose]: () => {} }) });

/** A permit as the Worker has it: each call and each answer takes a hop. */
function stubOf(permit, calls) {
  const remote =
    (name) =>
    async (...args) => {
      calls[name] = (calls[name] ?? 0) + 1;
      await sleep(HOP_MS);
      const answer = await permit[name](...args);
      await sleep(HOP_MS);
      return answer;
    };
  const names = ["admitMessages", "leaseMessages", "endLease", "renew"];
  return {
    ...Object.fromEntries(names.map((name) => [name, remote(name)])),
    watchSocket: async (close, { isLimited, setLimited }) =>
      permit.watchSocket(lent(close), { isLimited, setLimited: lent(setLimited) }),
  };
}

/** The real rules of a tenant's object and of its sockets' Workers. */
function openTenant(toml, budget = new ByteBudget(1e9)) {
  const { policy: plans, errors } = parseWith(toml);
  expect(errors).toBeUndefined();
  const [{ limitChecker }, store] = [openLimitChecker(), fakeStore()];
  let draws = 0;
  const random = () => (++draws * 0.618) % 1;
  const platform = { now: () => Date.now(), expose: (it) => it, sleep, random };
  const stores = {
    limitChecker,
    leases: new Leases(store, limitChecker, platform),
    settingsStore: new SettingsStore(store),
    auditLog: new AuditLog(store),
    streams: new OpenStreams(),
  };
  const rules = new TenantLimiter(stores, platform);
  const { office: admin } = openAdmin(stores, platform, operatorOf(stores, plans, "acme"));

  function connect({ isAdmittedOnError, ...facts } = {}) {
    const socket = { calls: {}, received: [], arrivalsMs: [], offered: 0 };
    const grantOf = ({ permit, limitsMessages }) => ({
      kind: "granted",
      relay: stubOf(permit, socket.calls),
      limitsMessages,
    });
    const descriptor = { ...SOCKET, ...facts };
    const scope = new Scope({ waitUntil: () => {} });
    const admission = {
      scope,
      gateway: {},
      priced: { plan: plans.plan("free"), operation: { caller: descriptor } },
      resumeStream: async () =>
        grantOf(rules.acquireStream(plans, { ...descriptor, isResumed: true })),
    };
    socket.end = (ending) => {
      socket.ending = ending;
      queue.close();
      limiter.close();
      scope.finish(ending);
    };
    const grant = isAdmittedOnError ? {} : grantOf(rules.acquireStream(plans, descriptor));
    const limiter = new SocketLimiter(admission, grant, { close: socket.end, lose: socket.end });
    const sink = {
      send: (message) => socket.arrivalsMs.push(Date.now()) === socket.received.push(message),
      fail: (failure) => socket.end(`${failure} ${queue.heldBy}`),
      sleep,
    };
    const limits = { bufferBytes: BUFFER_BYTES, messageBytesMax: 1e6 };
    const queue = new MessageQueue(limiter, sink, limits, budget.share("acme"));
    socket.send = (count, padding = "") => {
      for (let sent = 0; sent < count; sent++) queue.push(padding + socket.offered++);
    };
    return socket;
  }
  return { connect, admin, remaining: () => admin.overview().limits[0].remaining };
}

/** Has each socket send `count` messages every `everyMs`. */
async function talk(sockets, { count = 1, everyMs, forMs }) {
  for (let atMs = 0; atMs < forMs; atMs += everyMs) {
    for (const socket of sockets) socket.send(count);
    await pass(everyMs);
  }
}

const isInOrder = ({ received }) => received.every((message, at) => message === String(at));

test("a socket that no messages limit meets makes no call, and its messages do not wait", () => {
  const socket = openTenant(`talk = { messages = "1/h", when = { path = "/other" } }`).connect();
  socket.send(100);
  expect([socket.received.length, socket.calls]).toEqual([100, {}]);
});

test("a busy socket leases, and is charged exactly what it sent", async () => {
  const tenant = openTenant(`talk = { messages = "100000/total" }`);
  const socket = tenant.connect();
  await talk([socket], { count: 10, everyMs: 10, forMs: 5000 });
  socket.end("ok");
  await pass(10);
  expect([socket.received.length, isInOrder(socket)]).toEqual([5000, true]);
  expect(tenant.remaining()).toBe(95_000);
  expect(socket.calls.admitMessages + socket.calls.leaseMessages).toBeLessThan(40);
});

test("a slow socket asks its permit for each message, which costs 1 whatever the route's cost", async () => {
  const tenant = openTenant(`talk = { messages = "1000/total" }`);
  const socket = tenant.connect();
  await talk([socket], { everyMs: 5000, forMs: 500_000 });
  expect([socket.calls, tenant.remaining()]).toEqual([{ admitMessages: 100, renew: 50 }, 900]);
});

test("busy sockets use up a shared limit exactly", async () => {
  const tenant = openTenant(`talk = { messages = "2000/total" }`);
  const sockets = Array.from({ length: 4 }, () => tenant.connect());
  await talk(sockets, { count: 2, everyMs: 10, forMs: 6000 });
  expect(sockets.every((it) => it.calls.leaseMessages > 0 && isInOrder(it))).toBe(true);
  expect(sockets.flatMap((it) => it.received)).toHaveLength(2000);
  expect(sockets.map((it) => it.ending)).toEqual(Array(4).fill("rate_limited talk"));
});

test.each(["token-bucket", "sliding-window", "fixed-window", "leaky-bucket"])(
  "messages over a %s of a minute wait, and all arrive at its pace",
  async (algorithm) => {
    const socket = openTenant(
      `talk = { messages = "10/min", algorithm = "${algorithm}" }`,
    ).connect();
    socket.send(30);
    await pass(5000);
    expect(socket.received).toHaveLength(algorithm === "leaky-bucket" ? 1 : 10);
    await pass(110_000);
    expect(socket.received.length).toBeLessThan(30);
    await pass(65_000);
    expect([socket.received.length, isInOrder(socket), socket.ending]).toEqual([
      30,
      true,
      undefined,
    ]);
  },
);

test("sockets above a fast limit get its whole rate, each a part, with few calls", async () => {
  const tenant = openTenant(`talk = { messages = "300/s" }`);
  const sockets = Array.from({ length: 3 }, () => tenant.connect());
  await talk(sockets, { count: 2, everyMs: 10, forMs: 5000 });
  const counts = sockets.map((it) => it.received.length);
  const total = counts.reduce((sum, count) => sum + count);
  expect(total).toBeGreaterThan(0.95 * 1800);
  expect(total).toBeLessThanOrEqual(1800);
  expect(Math.min(...counts)).toBeGreaterThan(total / 6);
  expect(sockets[0].calls.admitMessages).toBeLessThan(100);
});

test("per divides the limit, and an overflow pays for what an allowance cannot", async () => {
  const tenant = openTenant(`
    each = { messages = "3/day", per = "user", overflow = "extra" }
    extra = { messages = "4/total" }`);
  const [ann, bob] = ["ann", "bob"].map((user) => tenant.connect({ user }));
  for (const socket of [ann, bob]) {
    socket.send(10);
    await pass(100);
  }
  expect([ann.received.length, bob.received.length]).toEqual([7, 3]);
});

test("empty messages fill the buffer too", async () => {
  const socket = openTenant(`talk = { messages = "1/min" }`).connect();
  socket.send(2);
  await pass(100);
  socket.send(1000);
  expect(socket.ending).toBeUndefined();
  socket.send(BUFFER_BYTES / MESSAGE_OVERHEAD_BYTES - 1000);
  expect(socket.ending).toBe("rate_limited talk");
});

test("waiting messages take memory until they go, and end the socket where there is none", async () => {
  const budget = new ByteBudget(20_000);
  const socket = openTenant(`talk = { messages = "1/s" }`, budget).connect();
  socket.send(3, "x".repeat(3000));
  await pass(100);
  expect(budget.bytes).toBe(2 * (3001 + MESSAGE_OVERHEAD_BYTES));
  await pass(2000);
  expect(budget.bytes).toBe(0);
  socket.send(4, "x".repeat(3000));
  expect([socket.ending, budget.bytes]).toEqual(["overloaded undefined", 0]);
});

test("an override frees waiting messages, and the limit holds again when that expires", async () => {
  const tenant = openTenant(`talk = { messages = "1/min" }`);
  const socket = tenant.connect();
  socket.send(5);
  await pass(100);
  const dropped = { name: "talk", definition: false, expiresAtMs: Date.now() + 25_000 };
  expect(
    tenant.admin.patch({ limits: [{ name: "talk", override: dropped }], topUps: [] }),
  ).toBeUndefined();
  await pass(10_000);
  expect(socket.received).toHaveLength(5);
  await pass(21_000);
  socket.send(5);
  await pass(100);
  expect(socket.received).toHaveLength(5);
});

test("a socket that on_error admitted comes under its limits when the object answers again", async () => {
  const socket = openTenant(`talk = { messages = "2/h" }`).connect({ isAdmittedOnError: true });
  socket.send(5);
  await pass(10_100);
  socket.send(5);
  await pass(100);
  expect([socket.received.length, socket.ending]).toEqual([7, "rate_limited talk"]);
});
