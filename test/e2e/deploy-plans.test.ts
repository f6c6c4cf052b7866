import { afterAll, beforeAll, expect, test } from "vitest";
import { ADMIN_TOKEN, credentials } from "../support/api.ts";
import { callerOn, callerWith, tally } from "../support/caller.ts";
import { JWT, startGateway } from "../support/gateway.ts";
import { startUpstream } from "../support/upstream.ts";

let upstream;
let gateway;
let deployed;

beforeAll(async () => {
  upstream = await startUpstream();
  const policy = (amounts) => ({
    auth: { default_plan: "free", jwt: JWT },
    plans: Object.fromEntries(
      Object.entries(amounts).map(([name, amount]) => [
        name,
        { limits: { rate: { requests: `${Number(amount)}/h` } } },
      ]),
    ),
    upstreams: { mock: { url: upstream.url } },
    routes: [{ name: "all", path: "/*", upstream: "mock" }],
  });
  const fronts = [policy({ free: 3, tightened: 2, added: 8 })];
  gateway = await startGateway(policy({ free: 3, tightened: 9 }), {
    fronts,
    secrets: { ADMIN_TOKEN },
  });
  [deployed] = gateway.fronts;
});
afterAll(async () => {
  upstream.stop();
  await gateway?.stop();
});

test.each([
  ["added", 8],
  ["tightened", 2],
])("an object with the old policy admits by the new Worker's %s plan", async (plan, amount) => {
  const caller = await callerOn(deployed, plan);
  expect(await caller.remaining("rate")).toBe(amount);
  expect(tally(await caller.inTurn(10, "/"))).toEqual({ 200: amount, 429: 10 - amount });
});

test("it still admits by the old plans for the old Worker", async () => {
  const caller = await callerOn(gateway, "tightened");
  expect(tally(await caller.inTurn(10, "/"))).toEqual({ 200: 9, 429: 1 });
});

test("the operator can assign a plan that only the new Worker knows", async () => {
  const caller = await callerOn(deployed, "free");
  const change = { method: "PATCH", body: JSON.stringify({ plan: "added" }) };
  const operator = callerWith(deployed, {
    ...credentials(ADMIN_TOKEN),
    "content-type": "application/json",
  });
  expect(await operator.status(`/_sluice/admin/tenants/${caller.tenant}`, change)).toBe(200);
  expect(tally(await caller.inTurn(10, "/"))).toEqual({ 200: 8, 429: 2 });
});
