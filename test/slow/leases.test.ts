import { randomUUID } from "node:crypto";
import { afterAll, beforeAll, expect, test } from "vitest";
import { sleep } from "../../src/lib/util/sleep.ts";
import { ADMIN_TOKEN, credentials, KEY_SECRET, MANAGER } from "../support/api.ts";
import { bearer, JWT, startGateway } from "../support/gateway.ts";
import { startUpstream } from "../support/upstream.ts";
import { dial, eventually } from "../support/wire.ts";

const ALLOWANCE = 1500;
const SLOTS = 40;
const CALLERS_PER_ISOLATE = 4;
/** A tenant counts as leased once its isolates have admitted this many requests by themselves. */
const LEASED_MIN = 200;

let upstream;
let gateway;
let isolates;
/** The upstream's ends of the requests to `/held`, which the test answers. */
const held = [];

beforeAll(async () => {
  upstream = await startUpstream((request, response) =>
    request.url === "/held" ? held.push(response) : response.end("ok"),
  );
  // A year, so that nothing refills while a test runs.
  const rate = (algorithm) => ({ limits: { rate: { requests: `${ALLOWANCE}/365d`, algorithm } } });
  const policy = {
    auth: { default_plan: "ample", jwt: JWT },
    plans: {
      ample: { limits: { rate: { requests: "1000000/min" } } },
      slots: { limits: { inflight: { concurrent: SLOTS } } },
      "token-bucket": rate("token-bucket"),
      "sliding-window": rate("sliding-window"),
    },
    upstreams: { mock: { url: upstream.url } },
    routes: [{ name: "all", path: "/*", upstream: "mock" }],
  };
  const secrets = { ADMIN_TOKEN, KEY_SECRET };
  gateway = await startGateway(policy, { secrets, fronts: [policy, policy, policy] });
  isolates = [gateway.directUrl, ...gateway.fronts.map(({ url }) => url)];
});
afterAll(async () => {
  upstream.stop();
  await gateway?.stop();
});

async function send(url, headers, method, json) {
  const response = await fetch(url, { method, headers, body: JSON.stringify(json) });
  return { status: response.status, text: await response.text() };
}

/** A new tenant, whose `answers` list what each of its requests met, in the order that they ended. */
async function newTenant(plan) {
  const id = randomUUID();
  const manager = await bearer(id, { plan, ...MANAGER });
  const answers = [];
  const manage = (method, path, json) =>
    send(`${gateway.directUrl}/_sluice/v1${path}`, manager, method, json);
  const count = (status) => answers.filter((it) => it.status === status).length;
  let sent = 0;

  /** Calls every isolate as fast as it answers, until `isDone(sent)`. */
  async function load(isDone, headers = manager) {
    const callers = isolates.flatMap((url) => Array(CALLERS_PER_ISOLATE).fill(url));
    const keepCalling = async (url) => {
      while (!isDone(sent)) {
        const serial = sent++;
        answers.push({ serial, url, status: (await send(url, headers)).status });
      }
    };
    await Promise.all(callers.map(keepCalling));
  }

  /** The least that the isolates have admitted without asking the object. */
  const leased = async () => count(200) - (await gateway.asksOfTenant(id));

  /** Loads every isolate, makes `change` once leases are live, and goes on for `more` requests. */
  async function changeUnderLoad(change, more, headers) {
    let firstAfter = Infinity;
    const loading = load(() => sent >= firstAfter + more, headers);
    try {
      await eventually(leased).toBeGreaterThan(LEASED_MIN);
      await change();
    } finally {
      firstAfter = sent;
      await loading;
    }
    return answers.filter(({ serial }) => serial >= firstAfter);
  }

  return {
    id,
    manager,
    manage,
    count,
    load,
    leased,
    changeUnderLoad,
    reached: () => upstream.seen.filter(({ headers }) => headers["sluice-tenant"] === id).length,
    limit: async () => JSON.parse((await manage("GET", "/limits")).text).limits[0],
  };
}

function expectRefusedEverywhere(answers, status) {
  expect(new Set(answers.map((it) => it.status))).toEqual(new Set([status]));
  expect(new Set(answers.map(({ url }) => url))).toEqual(new Set(isolates));
}

test.each(["token-bucket", "sliding-window"])(
  "four isolates admit exactly 1,500 of 2,500 against a %s of 1,500",
  async (plan) => {
    const tenant = await newTenant(plan);
    await tenant.load((sent) => sent >= ALLOWANCE);
    expect(await tenant.leased()).toBeGreaterThan(LEASED_MIN);
    await tenant.load((sent) => sent >= 2500);
    expect([tenant.count(200), tenant.reached(), tenant.count(429)]).toEqual([1500, 1500, 1000]);
  },
);

test("no isolate admits a request that is sent after a suspension has been answered", async () => {
  const tenant = await newTenant();
  const suspend = async () => {
    const url = `${gateway.directUrl}/_sluice/admin/tenants/${tenant.id}`;
    const { status } = await send(url, credentials(ADMIN_TOKEN), "PATCH", { suspended: true });
    expect(status).toBe(200);
  };
  expectRefusedEverywhere(await tenant.changeUnderLoad(suspend, 200), 403);
});

test("no isolate admits a key after its revocation has been answered", async () => {
  const tenant = await newTenant();
  const { id, key } = JSON.parse((await tenant.manage("POST", "/keys", {})).text);
  const revoke = async () =>
    expect((await tenant.manage("DELETE", `/keys/${id}`)).status).toBe(204);
  expectRefusedEverywhere(await tenant.changeUnderLoad(revoke, 200, credentials(key)), 401);
});

test("requests that outlast their leases keep their slots, and all slots come back", async () => {
  const tenant = await newTenant("slots");
  await tenant.changeUnderLoad(() => {}, 0);
  const statuses = [];
  const hold = (length) =>
    Array.from({ length }, async (_, at) => {
      const { status } = await send(`${isolates[at % isolates.length]}/held`, tenant.manager);
      statuses.push(status);
    });
  const first = hold(SLOTS + 20);
  await eventually(() => held.length + statuses.length).toBe(SLOTS + 20);
  expect(held.length).toBe(SLOTS);
  // By now every lease has lapsed, and only permits can keep the slots.
  await sleep(2000);
  const second = hold(8);
  await eventually(() => held.length + statuses.length).toBe(SLOTS + 28);
  expect(statuses).toEqual(Array(28).fill(429));

  for (const response of held) response.end("ok");
  await Promise.all([...first, ...second]);
  expect(statuses.slice(28)).toEqual(Array(SLOTS).fill(200));
  await eventually(async () => (await tenant.limit()).remaining).toBe(SLOTS);
});

test("clients that leave while their requests wait for leases keep no slot", async () => {
  const tenant = await newTenant("slots");
  await tenant.changeUnderLoad(() => {}, 0);
  // One isolate asks for more than is free, while the others' pools lie idle.
  const clients = Array.from({ length: SLOTS }, () =>
    dial(isolates[1], "/held", { headers: tenant.manager }),
  );
  await sleep(200);
  for (const client of clients) client.reset();
  await sleep(1000);
  for (const response of held.splice(0)) response.end("ok");
  await eventually(async () => (await tenant.limit()).remaining).toBe(SLOTS);
});

test("an object that is aborted under live leases admits no more than its limit", async () => {
  const tenant = await newTenant("token-bucket");
  let leftAtAbort;
  await tenant.changeUnderLoad(() => {
    leftAtAbort = ALLOWANCE - tenant.reached();
    return gateway.abortTenant(tenant.id);
  }, 0);
  await tenant.load(() => tenant.count(429) >= 200);
  expect(tenant.reached()).toBeLessThanOrEqual(ALLOWANCE);
  // The leases may be lost whole, and a precharge with them.
  expect(ALLOWANCE - tenant.reached()).toBeLessThanOrEqual(0.6 * leftAtAbort);
});
