import { describe, expect, test } from "vitest";
import { ADMIN_TOKEN, credentials, KEY_SECRET } from "../support/api.ts";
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
import { useRig } from "../support/rig.ts";

const rig = useRig(
  (url) => ({
    plans: { test: { limits: { rate: { requests: "500/total" } } } },
    limits: {
      exports: { requests: "2/total", when: { path: "/export" } },
      uploads: { concurrent: 5, when: { path: "/upload" } },
    },
    upstreams: {
      scarce: { url, capacity: { requests: "5/h" } },
      metered: { url, capacity: { tokens: "1000/day", spend: "2/day", concurrent: 4 } },
      flaky: { url, breaker: { failures: 1, cooldown: "1h" } },
      eu: { url, capacity: { requests: "100/min", concurrent: 3 }, weight: 3 },
      us: { url, capacity: {} },
    },
    routes: [
      { name: "scarce", path: "/scarce", upstream: "scarce" },
      {
        name: "metered",
        path: "/metered",
        upstream: "metered",
        reserve: { tokens: 500, spend: 1 },
      },
      { name: "flaky", path: "/flaky", upstream: "flaky" },
      { name: "spread", path: "/spread", upstream: ["eu", "us"] },
      { name: "any", path: "/*", upstream: "mock" },
    ],
  }),
  { secrets: { ADMIN_TOKEN, KEY_SECRET } },
);

async function admin(path, method = "GET", body?) {
  const headers = { ...credentials(ADMIN_TOKEN), "content-type": "application/json" };
  const init = { method, headers, body: JSON.stringify(body) };
  return (await rig.gateway.fetch(`/_sluice/admin${path}`, init)).json();
}

const tile = (page, name) =>
  shown(() => page.getByRole("listitem", { name: `Upstream ${name}` }).innerText());
const title = (page) => shown(() => page.getByRole("heading", { level: 1 }).allInnerTexts());

async function search(page, text) {
  await page.getByRole("searchbox").fill(text);
  await page.keyboard.press("Enter");
}

/** The page's calls about single tenants, each of which reaches that tenant's object. */
function watchTenantCalls(page) {
  const urls = [];
  page.on("request", (it) => it.url().includes("/admin/tenants/") && urls.push(it.url()));
  return urls;
}

describe.skipIf(!executablePath)("the operator's screens", { timeout: 120_000 }, () => {
  const { signIn } = useConsole(rig);

  test("Noisy opens the tenant noisy, and a lost answer to Suspend is sent again", async () => {
    const caller = await rig.caller({ tenant_id: "noisy" });
    await caller.send("/");
    await shown(async () => (await admin("/tenants?id=noisy")).tenants).toHaveLength(1);
    const page = await signIn(ADMIN_TOKEN);
    await search(page, "Noisy");
    await title(page).toEqual(["noisy"]);

    await loseAnswer(page, "PATCH");
    await press(page, "Suspend tenant noisy");
    await press(page.getByRole("dialog"), "Suspend");
    await alert(page.getByRole("dialog")).toContain("does not answer");
    await page.getByText("This tenant is suspended").waitFor();
    await page.keyboard.press("Enter");
    await outcome(page).toBe("Tenant noisy is suspended.");
    expect((await caller.send("/")).status).toBe(403);
    expect((await admin("/tenants?q=noisy")).tenants).toMatchObject([{ id: "noisy" }]);
  });

  test("a search opens an exact id, and nothing if it has no match or several", async () => {
    for (const id of ["acme", "acme-eu"]) await admin(`/tenants/${id}/keys`, "POST", {});
    const page = await signIn(ADMIN_TOKEN);
    const calls = watchTenantCalls(page);
    await search(page, "acne");
    await outcome(page).toContain("never seen a tenant “acne”");
    await search(page, "Acme");
    await outcome(page).toContain("Several tenants match");
    expect(calls).toEqual([]);
    await search(page, "acme");
    await title(page).toEqual(["acme"]);
  });

  test("a typed address reaches no unknown tenant until the operator sets it up", async () => {
    await admin("/tenants/globex/keys", "POST", {});
    const page = await signIn(ADMIN_TOKEN);
    const calls = watchTenantCalls(page);
    await page.evaluate(() => (location.hash = "#/tenants/Globex/keys"));
    await alert(page).toContain("never seen a tenant “Globex”");
    await card(page, "Similar ids").toContain("globex");
    await inspect(page, "unknown tenant");
    expect(calls).toEqual([]);

    await press(page, "Set it up as tenant Globex");
    await page.getByRole("combobox").selectOption("oc");
    await submit(page, "Set up");
    await title(page).toEqual(["Globex"]);
    expect(calls[0]).toMatch(/Globex\?location=oc$/);
  });

  test("a tenant can still be opened, on purpose, while the list fails", async () => {
    const page = await signIn(ADMIN_TOKEN);
    await title(page).toEqual(["Gateway"]);
    await page.route(/admin\/tenants\?/, (route) => route.abort());
    await page.evaluate(() => (location.hash = "#/tenants/initech"));
    await press(page, "Open unchecked");
    await title(page).toEqual(["initech"]);
  });

  test("tiles show each quota, the calls shed, the breaker and the verdict", async () => {
    const caller = await rig.caller();
    const page = await signIn(ADMIN_TOKEN);
    await tile(page, "scarce").toMatch(/ready[^]*0 of 5 used[^]*15 min: none/);
    (await caller.call("/flaky")).response.writeHead(500).end();
    await shown(async () => (await caller.send("/flaky")).status).toBe(503);
    for (let sent = 0; sent < 3; sent++) await caller.send("/metered");
    for (let sent = 0; sent < 12; sent++) await caller.send("/scarce");
    await refresh(page);
    await tile(page, "scarce").toMatch(
      /quota used up[^]*5 of 5 used[^]*7 had no room[^]*Hold the scale.*rate/,
    );
    await tile(page, "scarce").not.toContain("ready");
    await tile(page, "metered").toMatch(
      /of tokens\s+1,000 of 1,000 used[^]*of spend\s+2.00 of 2.00 used[^]*1 had no room/,
    );
    await tile(page, "flaky").toMatch(/breaker open[^]*met the breaker[^]*is failing/);
    await inspect(page, "gateway");
    await confirm(page, "Reset breaker", "of flaky");
    expect((await caller.send("/flaky")).status).toBe(200);
  });

  test("a capacity changes only where it was edited, is audited, and can be restored", async () => {
    const page = await signIn(ADMIN_TOKEN);
    const eu = async () => (await admin("/upstreams")).upstreams.find(({ name }) => name === "eu");
    await press(page, "Capacity of eu");
    await submit(page, "Save capacity");
    expect((await eu()).overridden).toBe(false);

    await press(page, "Capacity of eu");
    await page.getByLabel("Tokens").fill("lots");
    await press(page, "Save capacity");
    await alert(page.getByRole("dialog")).toContain("capacity.tokens");
    await inspect(page, "capacity");
    await page.getByLabel("Tokens").fill("");
    await page.getByLabel("Concurrent").fill("9");
    await admin("/upstreams/eu", "PATCH", { capacity: { requests: "7/min" } });
    await submit(page, "Save capacity");
    expect((await eu()).capacity).toEqual({ requests: "7/min", concurrent: 9 });

    await loseAnswer(page, "PATCH");
    await tile(page, "eu").toContain("of 9 in use");
    await press(page, "Capacity of eu");
    await page.getByLabel("Concurrent").fill("1");
    await press(page, "Save capacity");
    await alert(page.getByRole("dialog")).toContain("does not answer");
    await page.getByLabel("Concurrent").fill("9");
    await submit(page, "Save capacity");
    expect((await eu()).capacity.concurrent).toBe(9);

    await press(page, "Audit log of upstream eu");
    await shown(() => page.getByRole("dialog").innerText()).toContain(
      "concurrent capacity from 3 to 9",
    );
    await inspect(page, "upstream audit");
    await submit(page, "Back");
    await confirm(page, "Restore", "the policy's capacity of eu");
    expect((await eu()).capacity).toEqual({ requests: "100/min", concurrent: 3 });
  });

  test("a pool shows its members, and a lost answer to Pause is sent again", async () => {
    const page = await signIn(ADMIN_TOKEN);
    await card(page, "Pools").toMatch(/eu\s+weight 3 · 75% ready\s+us\s+weight 1 · 25% ready/);
    await loseAnswer(page, "PATCH");
    await press(page, "Pause upstream us");
    await press(page.getByRole("dialog"), "Pause");
    await alert(page.getByRole("dialog")).toContain("does not answer");
    await card(page, "Pools").toContain("25% paused");
    await page.keyboard.press("Enter");
    await outcome(page).toBe("Upstream us is paused.");
    expect((await admin("/upstreams")).pools[0].members[1].state).toBe("paused");
  });

  test("a limit over everyone is shown, reset and audited", async () => {
    const caller = await rig.caller();
    for (let sent = 0; sent < 2; sent++) await caller.send("/export");
    const page = await signIn(ADMIN_TOKEN);
    await card(page, "Limits over everyone").toMatch(/exports\s+0 of 2[^]*uploads\s+5 of 5/);
    expect(await page.getByRole("button", { name: "Reset limit" }).count()).toBe(1);
    await confirm(page, "Reset", "limit exports");
    expect((await caller.send("/export")).status).toBe(200);
    await press(page, "Audit log of the limits over everyone");
    await shown(() => page.getByRole("dialog").innerText()).toContain(
      "operator reset the limit exports",
    );
  });
});
