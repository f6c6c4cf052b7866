import { randomUUID } from "node:crypto";
import { beforeAll, describe, expect, test } from "vitest";
import { credentials, expectBadRequest, useApi } from "../support/api.ts";
import { outcome } from "../support/jobs.ts";

const BILLING_TOKEN = "the billing token of the tests 0123456789";
const METRICS_TOKEN = "the metrics token of the tests 0123456789";

const rig = useApi(() => ({
  tenants: { "listed-*": "test" },
  plans: {
    prepaid: { limits: { credit: { requests: "0/total" }, money: { spend: "1.1250/total" } } },
    inMoney: { limits: { wallet: { spend: "0/total" } } },
    inTokens: { limits: { wallet: { tokens: "0/total" } } },
    odd: { limits: { tokens: { spend: "0/total" } } },
  },
  routes: [{ name: "rest", path: "/*", upstream: "mock" }],
}));
Object.assign(rig.secrets, { BILLING_TOKEN, METRICS_TOKEN });

const billing = ({ id }, key) =>
  rig.api(
    { ...credentials(BILLING_TOKEN), ...(key !== undefined && { "idempotency-key": key }) },
    `/admin/tenants/${id}`,
  );

describe("a top-up with an idempotency key", () => {
  test("counts once however it is repeated, and is audited with its key and actor", async () => {
    const tenant = await rig.tenant({ plan: "prepaid" });
    const body = { top_up: { credit: 2, money: 1 } };
    const answers = await Promise.all([
      billing(tenant, "pay-1").send("PATCH", "", body),
      billing(tenant, "pay-1").send("PATCH", "", body),
      billing(tenant, '"pay-1"').send("PATCH", "", { top_up: { money: 1, credit: 2 } }),
    ]);
    expect(answers.map((it) => it.body.top_ups)).toEqual(answers.map(() => body.top_up));
    expect(answers.filter((it) => it.headers["idempotent-replayed"])).toHaveLength(2);
    expect(await tenant.manager.inTurn(3, "/")).toEqual([200, 200, 429]);
    const entry = { action: "top_up.set", actor: "billing", idempotency_key: "pay-1" };
    expect((await tenant.operator.get("/audit")).entries).toMatchObject([entry, entry]);
  });

  test("is 422 with another body, but a refused request and another tenant use up no key", async () => {
    const [tenant, other] = [await rig.tenant(), await rig.tenant()];
    const pay = (whom, body) => billing(whom, "pay-1").outcome("PATCH", "", body);
    expect(await pay(tenant, { top_up: { unknown: 1 } })).toBe("400 bad_request");
    await billing(tenant, "pay-1").patch("", { top_up: { credit: 1 } });
    for (const body of [{ top_up: { credit: 2 } }, { plan: "gone" }])
      expect(await pay(tenant, body)).toBe("422 idempotency_mismatch");
    const { top_ups } = await billing(other, "pay-1").patch("", { top_up: { credit: 2 } });
    expect([top_ups, (await tenant.operator.get()).top_ups]).toEqual([
      { credit: 2 },
      { credit: 1 },
    ]);
  });

  test("needs a key that is neither empty nor endless", async () => {
    const tenant = await rig.tenant();
    for (const key of ['""', "k".repeat(256)])
      expectBadRequest(await billing(tenant, key).send("PATCH", "", {}), "Idempotency-Key");
  });
});

test("a top-up leaves what was paid into a balance of the same name and another meter", async () => {
  const tenant = await rig.tenant();
  await billing(tenant).patch("", { plan: "inMoney", top_up: { wallet: 20 } });
  await billing(tenant).patch("", { plan: "inTokens", top_up: { wallet: 20 } });
  const { top_ups } = await billing(tenant).patch("", { plan: "inMoney", top_up: { wallet: 1 } });
  const { entries } = await tenant.operator.get("/audit");
  expect(top_ups).toEqual({ wallet: 21 });
  const audited = entries.filter(({ action }) => action === "top_up.set");
  expect(audited.map(({ before = 0, after }) => after - before)).toEqual([1, 20, 20]);
});

describe("a top-up", () => {
  test("reaches a tenant that has only been refused, and gives its keys no other plan", async () => {
    const tenant = await rig.tenant({ plan: "prepaid" });
    expect(await tenant.manager.status("/")).toBe(429);
    await billing(tenant).patch("", { top_up: { credit: 1 } });
    const holder = await tenant.key({}, tenant.operator);
    expect(await holder.api.get("/limits")).toMatchObject({ plan: "test" });
    expect(await tenant.manager.inTurn(2, "/")).toEqual([200, 429]);
  });

  test("is refused where the plan is fixed and lacks the balance, or its meter is in doubt", async () => {
    const [listed, fresh] = [{ id: "listed-1" }, await rig.tenant()];
    const topUp = (tenant, top_up) => billing(tenant).send("PATCH", "", { top_up });
    expectBadRequest(await topUp(listed, { credit: 1 }), "top_up.credit");
    expectBadRequest(await topUp(fresh, { tokens: 20 }), "send plan too");
    expect((await topUp(listed, { tokens: 20 })).status).toBe(200);
  });

  test("credits nobody with a figure that is negative, absurd or no number", async () => {
    const tenant = await rig.tenant();
    for (const figure of ["-1", "0.5", "1e13", "1e999", '"5"', "null", "true", "[5]"]) {
      const answer = await billing(tenant).send("PATCH", "", `{"top_up":{"credit":${figure}}}`);
      expectBadRequest(answer, "top_up.credit");
    }
    expect((await tenant.operator.get()).top_ups).toEqual({});
  });

  test("is neither added again nor lost when its limit is saved unchanged", async () => {
    const tenant = await rig.tenant();
    const moneyAfter = async (change) =>
      (await tenant.steer(change)).limits.find(({ name }) => name === "money");
    const whole = { limit: 21.125, top_up: 20 };
    expect(await moneyAfter({ plan: "prepaid", top_up: { money: 20 } })).toMatchObject(whole);
    const saved = await moneyAfter({ limits: { money: { spend: "21.1250/total" } } });
    expect(saved).toMatchObject({ ...whole, definition: { spend: "1.1250/total" } });
    for (const money of [saved.definition, { spend: "21.1250/total" }, null])
      expect(await moneyAfter({ limits: { money } })).toMatchObject(whole);
  });
});

describe("without ADMIN_TOKEN", () => {
  const tenant = { id: randomUUID() };
  let withOperator;

  /** What a token gets from each of the operator's routes, given no body. */
  async function outcomesOf(token) {
    const routes = rig.contract.operations.filter((it) => it["x-access"] === "operator");
    const outcomes = routes.map(async ({ route }) => {
      const [method, path] = route
        .replace("{tenant}", tenant.id)
        .replace(/\{\w+\}/, "x")
        .split(" ");
      return [route, (await rig.api(credentials(token)).send(method, path)).status];
    });
    return Promise.all(outcomes);
  }
  const served = (outcomes) => outcomes.filter(([, it]) => it === 200).map(([route]) => route);

  beforeAll(async () => {
    await billing(tenant, "pay-1").patch("", { top_up: { credit: 1 } });
    withOperator = [await outcomesOf(BILLING_TOKEN), await outcomesOf(METRICS_TOKEN)];
    delete rig.secrets.ADMIN_TOKEN;
    await rig.gateway.crashAndRestart();
  });

  test("each token still opens just the routes that the OpenAPI document gives it", async () => {
    const documented = (role) =>
      rig.contract.operations
        .filter(({ security }) => security.some((scheme) => role in scheme))
        .map(({ route }) => route);
    expect(documented("metrics")).toEqual(["GET /metrics"]);
    expect(documented("billing").toSorted()).toEqual([
      "GET /admin/tenants",
      "GET /admin/tenants/{tenant}",
      "GET /admin/tenants/{tenant}/charges",
      "GET /admin/tenants/{tenant}/limits",
      "GET /admin/tenants/{tenant}/usage",
      "GET /admin/usage",
      "PATCH /admin/tenants/{tenant}",
    ]);
    const expected = [documented("billing"), documented("metrics")];
    expect(withOperator.map(served)).toEqual(expected);
    expect(new Set(withOperator.flat().map(([, status]) => status))).toEqual(new Set([200, 403]));
    const without = [await outcomesOf(BILLING_TOKEN), await outcomesOf(METRICS_TOKEN)];
    expect(without.map(served)).toEqual(expected);
  });

  test("billing changes the plan and the credit, and nothing else", async () => {
    for (const beyond of [{ suspended: true }, { debug: true }, { limits: { credit: false } }]) {
      const answer = await billing(tenant).send("PATCH", "", { top_up: { credit: 1 }, ...beyond });
      expect(outcome(answer)).toBe("403 forbidden");
    }
    expect(await billing(tenant).patch("", { plan: "prepaid" })).toMatchObject({
      suspended: false,
      limits: [{ name: "credit", limit: 1 }, { name: "money" }],
    });
  });

  test("a key from before a SIGKILL is still known", async () => {
    const { top_ups } = await billing(tenant, "pay-1").patch("", { top_up: { credit: 1 } });
    expect(top_ups).toEqual({ credit: 1 });
  });
});
