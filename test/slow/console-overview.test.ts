import { describe, expect, test } from "vitest";
import { ADMIN_TOKEN, HOSTILE_NAMES, useApi } from "../support/api.ts";
import { executablePath } from "../support/browser.ts";
import {
  alert,
  card,
  confirm,
  inspect,
  loseAnswer,
  outcome,
  press,
  refresh,
  shown,
  submit,
  useConsole,
} from "../support/console.ts";

const [HOSTILE] = HOSTILE_NAMES;

const rig = useApi((url) => ({
  plans: {
    open: {},
    divided: {
      limits: {
        users: { requests: "4/day", per: "user" },
        keys: { requests: "9/day", per: "key" },
        models: { requests: "6/day", per: "model" },
        budget: { spend: "5/month", per: "user" },
      },
    },
    whole: { limits: { rate: { requests: "10/day" }, credit: { spend: "3/total" } } },
  },
  upstreams: { llm: { url, prices: { "*": { input: 1, output: 2, max_output: 100 } } } },
  routes: [
    { name: "chat", path: "/v1/*", upstream: "llm", protocol: "openai" },
    { name: "paid", path: "/paid", upstream: "mock", reserve: { spend: 2 } },
    { name: "rest", path: "/*", upstream: "mock", facts: { model: "header:x-model" } },
  ],
}));

async function send(caller, count, path = "/", headers = {}) {
  for (let sent = 0; sent < count; sent++) await caller.send(path, { headers });
}
const gauge = (page, name) =>
  shown(() => page.getByRole("meter", { name }).getAttribute("aria-valuetext"));

describe.skipIf(!executablePath)("Overview in Chromium", { timeout: 120_000 }, () => {
  const { signIn } = useConsole(rig);
  const as = ({ headers }) => signIn(headers.authorization.replace("Bearer ", ""));
  async function asOperator({ id, operator }, plan) {
    await operator.patch("", { plan });
    const page = await signIn(ADMIN_TOKEN);
    await page.getByRole("region", { name: "Tenants" }).waitFor();
    await page.evaluate((hash) => (location.hash = hash), `#/tenants/${id}`);
    return page;
  }

  test("shows a manager the fullest counts and whose they are, and resets one", async () => {
    const tenant = await rig.tenant({ plan: "divided" });
    const key = await tenant.key({ name: "nightly build", user: "robot" });
    await send(await tenant.user(HOSTILE), 5, "/", { "x-model": "large" });
    await send(key, 2, "/paid", { "x-model": "large" });
    const page = await as(tenant.manager);
    await gauge(page, "users (plan)").toBe(`0 of 4 left, fullest: user ${HOSTILE}`);
    await gauge(page, "models (plan)").toBe("2 of 6 left, fullest: model large");
    await card(page, "Limits").toContain("key nightly build");
    await card(page, "Spend against budget").toMatch(/4\.00 of 5\.00\s+fullest: user robot/);
    expect(await page.getByRole("button", { name: "Reset limit models" }).count()).toBe(0);
    await inspect(page, "fullest counts");

    await confirm(page, "Reset", `limit users for user ${HOSTILE}`);
    await outcome(page).toContain(`The limit users for user ${HOSTILE} is reset.`);
    await gauge(page, "users (plan)").toBe("2 of 4 left, fullest: user robot");

    const user = await as(await tenant.user("ann"));
    await gauge(user, "users (plan)").toBe("4 of 4 left");
    await card(user, "Limits").not.toMatch(/robot|large|nightly/);
  });

  test("tells an own limit from the plan's of that name, and restores a dropped one", async () => {
    const tenant = await rig.tenant({ plan: "whole" });
    await tenant.manager.api.put("/limits/rate", { requests: "2/day" });
    await send(tenant.manager, 3);
    await tenant.steer({ limits: { credit: false } });
    const page = await asOperator(tenant, "whole");
    await card(page, "Refusals").toMatch(/rate \(own\)\s+1/);
    await card(page, "Limits").toMatch(/credit\s+dropped/);
    await inspect(page, "namesakes and a dropped limit");

    await confirm(page, "Reset", "own limit rate");
    await gauge(page, "rate (own)").toBe("2 of 2 left");
    await gauge(page, "rate (plan)").toBe("8 of 10 left");
    await confirm(page, "Restore", "limit credit");
    await gauge(page, "credit (plan)").toBe("3.00 of 3.00 left");

    await tenant.steer({ limits: { rate: { requests: "50/day" } } });
    await refresh(page);
    await confirm(page, "Remove", "own limit rate");
    await outcome(page).toBe("The own limit rate is removed.");
    expect(await tenant.manager.limit("rate")).toMatchObject({ source: "operator", limit: 50 });
    await press(page, `Assign plan to ${tenant.id}`);
    await submit(page, "Assign");
    await outcome(page).toBe(`Tenant ${tenant.id} is assigned the plan whole.`);
  });

  test("shows what is held and owed, and tops up exactly once after a lost answer", async () => {
    const tenant = await rig.tenant({ plan: "whole" });
    const { response } = await tenant.manager.stream("/paid");
    const page = await asOperator(tenant, "whole");
    await card(page, "Limits").toContain("2.00 held");
    response.end();
    await tenant.steer({ top_up: { credit: -2.5 } });
    await refresh(page);
    await card(page, "Limits").toContain("1.50 in debt");

    const dialog = page.getByRole("dialog");
    async function offer(amount) {
      await dialog.getByLabel("Amount").fill(amount);
      await page.keyboard.press("Enter");
    }
    await press(page, "Top up balance credit");
    await offer("1,000");
    await alert(dialog).toContain("such as 20 or 12.50");
    await loseAnswer(page, "PATCH");
    await offer("10.000000001");
    await alert(dialog).toContain("added only once");
    await inspect(page, "top up");
    await submit(page, "Back");
    await press(page, "Top up balance credit");
    await offer("10.000000001");
    await outcome(page).toContain("10.000000001 had already been added to the balance credit.");
    expect((await tenant.operator.get("")).top_ups).toEqual({ credit: 7.500000001 });

    await press(page, "Top up balance credit");
    await offer("10.000000001");
    await outcome(page).toContain("10.000000001 is added");
    expect((await tenant.operator.get("")).top_ups).toEqual({ credit: 17.500000002 });

    await press(page, "Top up balance credit");
    await loseAnswer(page, "PATCH");
    await offer("1");
    await alert(dialog).toContain("added only once");
    await offer("2");
    await alert(dialog).toContain("whose answer was lost was added");
    expect((await tenant.operator.get("")).top_ups).toEqual({ credit: 18.500000002 });
  });

  test("explains a request as a user or a key, and for a model", async () => {
    const tenant = await rig.tenant({ plan: "divided" });
    await send(await tenant.user("ann"), 4, "/", { "x-model": "large" });
    const { made } = await tenant.key({ name: "ci" });
    const page = await as(tenant.manager);
    await press(page, "Explain a request");
    const dialog = page.getByRole("dialog");
    const said = () => shown(() => dialog.getByRole("status", { name: "Explanation" }).innerText());
    await dialog.getByLabel("Path").fill("/search");
    await dialog.getByLabel("User").fill("ann");
    await press(dialog, "Explain");
    await said().toMatch(/refused with 429.*route rest.*limit users \(requests\) refuses/s);
    await inspect(page, "explain");

    await dialog.getByLabel("User").fill("");
    await said().toBe("");
    await dialog.getByLabel("Path").fill("/v1/chat/completions");
    await dialog.getByLabel("Model").fill("large");
    await dialog.getByLabel("Key").selectOption(made.id);
    await press(dialog, "Explain");
    await said().toMatch(/would be admitted.*route chat.*limit models .* needs 1, with 2 left/s);
  });
});
