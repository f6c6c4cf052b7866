// What happens to a gateway before its state is recorded. It leaves something in every table.
import assert from "node:assert/strict";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { WebSocket, WebSocketServer } from "ws";
import { OPERATOR, user, withKey } from "./stage.ts";

/** Far from the end of any window, and so long ago that only the set clock keeps the state alive. */
export const START_MS = Date.parse("2025-03-10T12:00:00Z");

const MINUTE_MS = 60_000;
const PATIENCE_MS = MINUTE_MS;
/** The requests that fill a tenant's open page of usage. */
const PAGE_REQUESTS = 500;
const PROMPT = { model: "big", input: "Hello", max_output_tokens: 100 };

async function until(what, holds) {
  const deadlineMs = Date.now() + PATIENCE_MS;
  while (!(await holds())) {
    assert(Date.now() < deadlineMs, `Waited in vain for ${what}`);
    await sleep(200);
  }
}

async function call(stage, status, ...request) {
  const response = await stage.send(...request);
  assert.equal(response.status, status, `${request[0]} ${request[1]}: ${await response.text()}`);
}

async function steer(stage) {
  const patch = (path, change) => stage.json("PATCH", `/_sluice/admin/${path}`, OPERATOR, change);
  await patch("tenants/acme", {
    plan: "pro",
    limits: { daily: { tokens: "20k/day", expires_in: "30day" } },
    top_up: { credit: 20 },
  });
  await patch("tenants/banned", { suspended: true });
  await patch("upstreams/api", { capacity: { concurrent: 4, tokens: "1M/day" } });
  await patch("upstreams/paused", { paused: true });
}

async function makeKeysAndLimits(stage) {
  const manager = await user("acme", "ann", { scope: "sluice:manage" });
  const manage = (method, path, body) => stage.json(method, `/_sluice/v1/${path}`, manager, body);
  const live = await manage("POST", "keys", { name: "ключ", user: "ci", expires_in: "30day" });
  const revoked = await manage("POST", "keys", { name: "leaked" });
  await stage.text("DELETE", `/_sluice/v1/keys/${revoked.id}`, manager);
  await manage("PUT", "limits/own", { requests: "1/day", per: "user", when: { method: "PUT" } });
  return { live: live.key, revoked: revoked.key };
}

async function sendTraffic(stage, keys) {
  const ann = await user("acme", "ann");
  await call(stage, 200, "GET", "/api", withKey(keys.live));
  await call(stage, 200, "PUT", "/api", ann);
  await call(stage, 429, "PUT", "/api", ann);
  await call(stage, 200, "GET", "/paced", ann);
  await call(stage, 200, "GET", "/scarce", ann);
  await call(stage, 500, "GET", "/broken", ann);
}

async function submitJobs(stage, upstream) {
  const jobs = {};
  for (const { name, tenant = "acme", status = name, attempts } of [
    { name: "running", tenant: "busy", attempts: 1 },
    { name: "completed", attempts: 1 },
    { name: "dead", attempts: 2 },
    { name: "pending", attempts: 1 },
    { name: "waiting", status: "pending", attempts: 0 },
  ]) {
    const headers = { ...(await user(tenant, "ann")), "idempotency-key": name, "x-job": name };
    const { id } = await stage.json("POST", `/reports/${name}`, headers, { job: name, in: "Київ" });
    await until(`the ${name} job`, async () => {
      const job = await stage.read(`/admin/tenants/${tenant}/jobs/${id}`);
      const calls = upstream.seen.filter((request) => request.url === `/reports/${name}`);
      return job.status === status && job.attempts === attempts && calls.length === attempts;
    });
    jobs[name] = id;
  }
  return jobs;
}

/** Gives globex credit, a team's key, a key made by that one, and limits for single callers. */
async function setUpCustomer(stage) {
  const payment = { ...OPERATOR, "idempotency-key": "payment-1" };
  await stage.text("PATCH", "/_sluice/admin/tenants/globex", payment, { top_up: { wallet: 10 } });
  const manager = await user("globex", "gil", { scope: "sluice:manage" });
  const manage = (method, path, body, caller = manager) =>
    stage.json(method, `/_sluice/v1/${path}`, caller, body);
  const parent = await manage("POST", "keys", { user: "lab", team: "наука", manage: true });
  const child = await manage("POST", "keys", { user: "bot" }, withKey(parent.key));
  await manage("PUT", "limits/science", { spend: "8/month", when: { team: "наука" } });
  await manage("PUT", "limits/bot", { requests: "9/month", when: { key: child.id } });
  await manage("PUT", "limits/intern", { requests: "1/month", when: { user: "intern" } });
  return { parentId: parent.id, childKey: child.key };
}

/** Returns the response's id. The second call runs through the allowance, and into the credit. */
async function callModelTwice(stage, key) {
  const ask = () => stage.json("POST", "/v1/responses", withKey(key), PROMPT);
  await ask();
  return (await ask()).id;
}

async function talkOnSocket(stage, upstream) {
  new WebSocketServer({ server: upstream.server }).on("connection", (peer) =>
    peer.on("message", (message) => peer.send(message)),
  );
  const socket = new WebSocket(`${stage.url}/plain`, { headers: await user("globex", "gil") });
  await once(socket, "open");
  for (const message of ["one", "two", "three"]) {
    socket.send(message);
    await once(socket, "message");
  }
  socket.close();
  await once(socket, "close");
}

async function fillUsagePage(stage) {
  const intern = await user("globex", "intern");
  await call(stage, 200, "GET", "/plain", intern);
  for (let sent = 0; sent < PAGE_REQUESTS; sent++) await call(stage, 429, "GET", "/plain", intern);
}

async function holdForService(stage, ttl) {
  const work = { tenant: "globex", user: "batch", team: "ops", route: "api", ttl };
  return (await stage.json("POST", "/_sluice/service/acquire", OPERATOR, work)).id;
}

/** Returns the keys, jobs and holds that it made. */
export async function liveThrough(stage, upstream) {
  await steer(stage);
  const keys = await makeKeysAndLimits(stage);
  await sendTraffic(stage, keys);

  const customer = await setUpCustomer(stage);
  const responseId = await callModelTwice(stage, customer.childKey);
  await talkOnSocket(stage, upstream);
  await fillUsagePage(stage);
  const expiredHold = await holdForService(stage, "30s");

  // A reading sends the usage that is held, and sums the charges. A later minute then folds a full page.
  await stage.read("/admin/tenants/acme/usage");
  await stage.read("/admin/tenants/globex/usage");
  await stage.skip(MINUTE_MS);
  const liveHold = await holdForService(stage, "1h");
  const jobs = await submitJobs(stage, upstream);
  return { keys, jobs, customer: { ...customer, responseId, expiredHold, liveHold } };
}

/**
 * Dumps the objects that a deploy would catch at work: those of a model's call that is still
 * running, and that of a tenant whose requests are being admitted from a lease.
 */
export async function catchAtWork(stage, upstream) {
  // It ends only when the stage stops.
  stage.send("POST", "/stuck/responses", await user("cut-off", "cy"), PROMPT).catch(() => {});
  await until("the call", () => upstream.seen.some(({ url }) => url === "/responses"));

  const caller = await user("leased", "lee");
  for (let admitted = 50; admitted <= 2000; admitted += 50) {
    await Promise.all(Array.from({ length: 50 }, () => call(stage, 200, "GET", "/plain", caller)));
    const { nowMs, objects } = await stage.dump();
    const caught = objects.filter(({ name }) => ["cut-off", "stuck", "leased"].includes(name));
    const isLeasing = caught.some(({ keys }) => "leases" in keys);
    if (isLeasing && admitted >= 200) return { nowMs, objects: caught, leasedRequests: admitted };
  }
  assert.fail("The busy tenant got no lease");
}

const SPAN = "from=2025-03-10T12:00:00Z&to=2025-03-10T13:00:00Z";

/** What the operator reads of that history. */
export const READINGS = [
  "/admin/tenants",
  "/admin/tenants/acme",
  "/admin/tenants/acme/keys",
  "/admin/tenants/acme/audit",
  "/admin/tenants/acme/jobs",
  `/admin/tenants/acme/usage?${SPAN}&interval=minute&group_by=route`,
  `/admin/tenants/acme/usage?${SPAN}&interval=hour&group_by=user`,
  `/admin/tenants/acme/usage?${SPAN}&interval=day&group_by=key`,
  "/admin/tenants/banned",
  "/admin/tenants/busy/jobs",
  "/admin/tenants/globex",
  "/admin/tenants/globex/keys",
  "/admin/tenants/globex/audit",
  "/admin/tenants/globex/charges",
  "/admin/tenants/globex/limits?user=intern",
  "/admin/tenants/globex/limits?team=наука",
  "/admin/tenants/globex/limits?team=ops",
  ...["minute", "hour", "day", "month"].map(
    (interval) =>
      `/admin/tenants/globex/usage?${SPAN}&interval=${interval}&group_by=team,user,model`,
  ),
  `/admin/usage?${SPAN}&interval=month`,
  "/admin/limits",
  "/admin/upstreams",
  "/admin/upstreams/api/audit",
  "/admin/upstreams/paused/audit",
];
