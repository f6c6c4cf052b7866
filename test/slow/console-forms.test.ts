import { describe, expect, test } from "vitest";
import { ADMIN_TOKEN, MANAGER, useApi } from "../support/api.ts";
import { executablePath } from "../support/browser.ts";
import {
  alert,
  card,
  confirm,
  inspect,
  loseAnswer,
  openTab,
  outcome,
  press,
  refresh,
  shown,
  submit,
  useConsole,
} from "../support/console.ts";
import { token } from "../support/gateway.ts";

const PACED = {
  requests: "900/30day",
  algorithm: "leaky-bucket",
  wait: "2s",
  per: ["user"],
  when: { path: ["/a,b"] },
  mode: "shadow",
};

const rig = useApi(() => ({
  plans: {
    test: {
      limits: {
        rate: { requests: "240/min", burst: 100 },
        paced: PACED,
        monthly: { spend: "50/month", overflow: "credit" },
        credit: { spend: "0/total" },
      },
    },
  },
  routes: [{ name: "any", path: "/*", upstream: "mock" }],
}));

describe.skipIf(!executablePath)("the forms for limits", { timeout: 120_000 }, () => {
  const { signIn } = useConsole(rig);

  async function open(role, options?) {
    const tenant = await rig.tenant({ plan: "test" });
    const isOperator = role === "operator";
    await tenant.steer({ plan: "test" });
    const page = await signIn(isOperator ? ADMIN_TOKEN : await token(tenant.id, MANAGER), options);
    if (isOperator) await page.evaluate((id) => (location.hash = `#/tenants/${id}`), tenant.id);
    return { tenant, page, dialog: page.getByRole("dialog") };
  }

  async function admitted(caller, calls) {
    const answers = await Promise.all(Array.from({ length: calls }, () => caller.status("/")));
    return answers.filter((status) => status === 200).length;
  }

  test.each([
    ["manager", "Tighten", "own limit"],
    ["operator", "Override", "limit"],
  ])("the %s's %s from 240/min to 5/min admits five calls", async (role, verb, saved) => {
    const { tenant, page, dialog } = await open(role);
    await press(page, `${verb} limit rate`);
    expect(await dialog.getByLabel("Burst").inputValue()).toBe("100");
    expect(await page.locator("input:focus").inputValue()).toBe("240/min");
    await dialog.getByLabel("Amount").fill("5/min");
    await shown(() => dialog.getByLabel("Burst").inputValue()).toBe("");
    await submit(page, "Save limit");
    await outcome(page).toBe(`The ${saved} rate is now 5 requests/min.`);
    // One more refills every 12 s.
    expect(await admitted(tenant.manager, 30)).toBeOneOf([5, 6]);
  });

  test("an override changes only what was changed in it, and can end", async () => {
    const { tenant, page, dialog } = await open("operator", { timezoneId: "Asia/Kolkata" });
    const before = await tenant.manager.limit("paced");
    await press(page, "Override limit paced");
    await inspect(page, "override");
    await submit(page, "Save limit");
    await outcome(page).toBe("Nothing was changed.");
    expect(await tenant.manager.limit("paced")).toEqual(before);

    await press(page, "Override limit paced");
    await dialog.getByLabel("Ends").fill("2099-01-31T17:30");
    await submit(page, "Save limit");
    const { definition, expires_at } = await tenant.manager.limit("paced");
    expect([definition, expires_at]).toEqual([PACED, "2099-01-31T12:00:00.000Z"]);
    await page.locator(`time[datetime="${expires_at}"]`).waitFor();
    await card(page, "Limits").toContain("900 requests/30day");

    await press(page, "Edit limit paced");
    expect(await dialog.getByLabel("Ends").inputValue()).toBe("2099-01-31T17:30");
    await dialog.getByLabel("Ends").clear();
    await submit(page, "Save limit");
    expect((await tenant.manager.limit("paced")).expires_at).toBeUndefined();

    await confirm(page, "Drop", "limit rate");
    expect(await tenant.manager.limit("rate")).toBeUndefined();
    await openTab(page, "Audit");
    await card(page, "Audit log").toContain("The operator dropped the limit rate.");
    await card(page, "Audit log").toContain("until 2099-01-31 12:00 UTC");
    await inspect(page, "audit");
  });

  test("an override of a balance leaves its top-ups out, and one of an allowance keeps its overflow", async () => {
    const { tenant, page, dialog } = await open("operator");
    await tenant.steer({ top_up: { credit: 20.125 } });
    await refresh(page);
    await card(page, "Limits").toContain("20.13");
    for (const name of ["credit", "monthly"]) {
      await press(page, `Override limit ${name}`);
      await dialog.getByLabel("Ends").fill("2099-01-31T12:00");
      await submit(page, "Save limit");
    }
    expect(await tenant.manager.limit("credit")).toMatchObject({
      limit: 20.125,
      definition: { spend: "0/total" },
    });
    expect((await tenant.manager.limit("monthly")).definition.overflow).toBe("credit");
  });

  test.each([
    ["manager", "cap"],
    ["operator", "monthly"],
  ])(
    "the %s's new limit replaces the cap on spend named %s only when told to",
    async (role, name) => {
      const { tenant, page, dialog } = await open(role);
      await tenant.manager.api.put("/limits/cap", { spend: "50/month" });
      await press(page, "Add limit");
      await dialog.getByLabel("Name").fill(name);
      await dialog.getByLabel("Amount").fill("9/s");
      await press(dialog, "Save limit");
      await alert(dialog).toContain(`The name ${name} is in use. It is 50 spend/month`);
      await inspect(page, `name in use for ${role}`);
      await Promise.all([
        page.waitForResponse((response) => response.status() === 412),
        press(dialog, "Save limit"),
      ]);
      expect((await tenant.manager.limit(name)).meter).toBe("spend");
      await dialog.getByLabel(`Replace ${name} with this`).check();
      await submit(page, "Save limit");
      expect((await tenant.manager.limit(name)).meter).toBe("requests");
    },
  );

  test.each([
    ["manager", (tenant, cap) => tenant.manager.api.put("/limits/cap", cap)],
    ["operator", (tenant, cap) => tenant.steer({ limits: { cap } })],
  ])("the %s's form warns of each change since it was opened", async (role, setCap) => {
    const { tenant, page, dialog } = await open(role);
    await setCap(tenant, { streams: 1 });
    await refresh(page);
    const subject = role === "manager" ? "own limit cap" : "limit cap";
    await press(page, `Edit ${subject}`);
    await dialog.getByLabel("Amount").fill("9");
    for (const streams of [2, 3]) {
      await setCap(tenant, { streams });
      await press(dialog, "Save limit");
      await alert(dialog).toContain(`has changed since you read it. It is ${streams} streams.`);
      expect((await tenant.manager.limit("cap")).limit).toBe(streams);
      expect(await dialog.getByLabel("Replace cap").isChecked()).toBe(false);
      await dialog.getByLabel("Replace cap").check();
    }
    await loseAnswer(page, role === "manager" ? "PUT" : "PATCH");
    await press(dialog, "Save limit");
    await alert(dialog).toContain("does not answer");
    await submit(page, "Save limit");
    await card(page, "Limits").toContain("9 streams");

    await press(page, `Remove ${subject}`);
    await setCap(tenant, { streams: 4 });
    await press(dialog, "Remove");
    await alert(dialog).toContain("It is 4 streams.");
    expect((await tenant.manager.limit("cap")).limit).toBe(4);
  });

  test("a manager gives a team and a key a budget, and finds them among many", async () => {
    const { tenant, page, dialog } = await open("manager");
    const key = await tenant.key({ name: "nightly build" });
    const users = Array.from({ length: 59 }, (_, at) => `u${String(at).padStart(2, "0")}`);
    await Promise.all(
      users.map((user) =>
        tenant.manager.api.put(`/limits/z-${user}`, { spend: "5/month", when: { user } }),
      ),
    );
    await openTab(page, "Teams");
    await press(page, "New budget");
    await dialog.getByLabel("Which team").fill("R&D, Київ");
    await dialog.getByLabel("Meter").selectOption("requests");
    await dialog.getByLabel("Amount").fill("2/total");
    await inspect(page, "new budget");
    await submit(page, "Save limit");
    await press(page, "New budget");
    await dialog.getByRole("combobox", { name: "For one" }).selectOption("key");
    await dialog.getByLabel("Which key").selectOption(key.made.id);
    await dialog.getByLabel("Meter").selectOption("requests");
    await dialog.getByLabel("Amount").fill("1/total");
    await submit(page, "Save limit");

    expect(await admitted(await tenant.user("ann", { team: "R&D, Київ" }), 4)).toBe(2);
    expect(await admitted(key, 4)).toBe(1);
    expect(await admitted(await tenant.user("bob"), 4)).toBe(4);
    await refresh(page);
    await card(page, "Budgets").toMatch(
      /key nightly build[^]*0 of 1[^]*R&D, Київ[^]*0 of 2\s+never refills/,
    );
    await inspect(page, "teams");
    await page.getByRole("button", { name: /^Reset .*nightly/ }).click();
    await submit(page, "Reset");
    expect(await admitted(key, 4)).toBe(1);

    for (const first of ["u18", "u38", "u58"]) {
      await press(page, "Next");
      await card(page, "Budgets").toContain(`user ${first}`);
    }
    await page.getByRole("searchbox").fill("U57");
    await press(page, "Edit own limit z-u57");
    await dialog.getByLabel("Amount").fill("7.5/month");
    await submit(page, "Save limit");
    await card(page, "Budgets").toContain("7.50 of 7.50");
    await confirm(page, "Remove", "own limit z-u57");
    await card(page, "Budgets").toContain("No budget matches.");
  });
});
