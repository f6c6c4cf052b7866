import { readFile } from "node:fs/promises";
import { beforeAll, describe, expect, test, vi } from "vitest";
import { ADMIN_TOKEN, credentials, MANAGER, useApi } from "../support/api.ts";
import { executablePath } from "../support/browser.ts";
import {
  alert,
  card,
  inspect,
  openTab,
  outcome,
  PHONE,
  press,
  shown,
  useConsole,
} from "../support/console.ts";
import { token } from "../support/gateway.ts";
import { ask, llmRoutes } from "../support/llm-rig.ts";
import { APIS, sendJson } from "../support/provider.ts";

const HOSTILE = '=1+1,"rows":[<img src=x>]';
/** More than one page of JSON. */
const USERS = 210;

const rig = useApi(() => ({
  routes: [...llmRoutes("llm"), { name: "app", path: "/*", upstream: "mock" }],
}));

describe.skipIf(!executablePath)("usage and money in Chromium", { timeout: 120_000 }, () => {
  const { signIn } = useConsole(rig);
  const operator = () => rig.api(credentials(ADMIN_TOKEN));
  let acme;
  let topRequestId;

  async function charge(who, spend, tokens = 10) {
    const work = { route: "app", model: "big-1", reserve: { tokens: 1 }, ...who };
    const hold = await operator().post("/service/acquire", work);
    await operator().post(`/service/holds/${hold.id}/settle`, { tokens, spend });
    return hold.request_id;
  }

  beforeAll(async () => {
    acme = await rig.tenant({ id: "acme" });
    await acme.steer({ limits: { tokens: { tokens: "1000000/total" } } });
    topRequestId = await charge(
      { tenant: "acme", user: "zoe", team: "research" },
      1.234567891,
      123_456,
    );
    for (let at = 1; at <= USERS; at++)
      await charge({ tenant: "acme", user: `user-${at}`, team: "support" }, at / 1e6);
    await charge({ tenant: "acme", user: HOSTILE }, 0.000000001);
    await charge({ tenant: "globex", user: "gil" }, 0.5);
    const holder = await acme.key({ name: "Nightly build", user: "user-1" });
    holder.willReply((response) =>
      sendJson(response, APIS.chat.answer({ text: "Hi", usage: { input: 10, output: 5 } })),
    );
    await holder.send(...ask("chat"));
    await vi.waitUntil(
      async () => (await acme.operator.get("/usage")).totals.requests === USERS + 3,
      30_000,
    );
  }, 60_000);

  async function open(tab, options?) {
    const page = await signIn(await token("acme", MANAGER), options);
    await openTab(page, tab);
    return page;
  }
  const cells = (page, row) => shown(() => page.locator(row).first().locator("td").allInnerTexts());
  const firstRow = (page) => shown(() => page.locator("tbody tr").first().innerText());
  const sortedBy = (page) =>
    page
      .locator("[aria-sort]")
      .evaluateAll((all) => all.map((th) => [th.textContent, th.ariaSort]));

  async function downloaded(page, verb) {
    const [file] = await Promise.all([page.waitForEvent("download"), press(page, verb)]);
    await outcome(page).toContain(file.suggestedFilename());
    return readFile(await file.path(), "utf8");
  }
  const csvOf = async (path) =>
    (
      await rig.gateway.fetch(`/_sluice/admin${path}&format=csv`, {
        headers: credentials(ADMIN_TOKEN),
      })
    ).text();

  test("the top spender of all pages is first, each column sorts by keyboard, and the total is the API's", async () => {
    const page = await open("Usage");
    await page.getByLabel("Grouping").selectOption("user");
    await cells(page, "tbody tr").toEqual(["zoe", "1", "0", "1", "123,456", "1.234567891", "1.23"]);
    const { totals } = await acme.operator.get("/usage");
    const { requests, refused, successes, tokens, spend } = totals;
    const figures = [requests, refused, successes, tokens].map((it) => it.toLocaleString("en"));
    await cells(page, "tfoot tr").toEqual(["Total", ...figures, String(spend), expect.any(String)]);
    expect(await sortedBy(page)).toEqual([["Spend", "descending"]]);
    await inspect(page, "usage by user");
    await press(page, "Next");
    await firstRow(page).toContain(`user-${USERS - 19}`);

    await page.getByRole("button", { name: "Spend", exact: true }).focus();
    await page.keyboard.press("Enter");
    await cells(page, "tbody tr").toEqual(expect.arrayContaining([HOSTILE, "0.000000001"]));
    expect(await sortedBy(page)).toEqual([["Spend", "ascending"]]);
    for (let column = 0; column < 4; column++) await page.keyboard.press("Shift+Tab");
    await page.keyboard.press("Space");
    await firstRow(page).toMatch(/^user-1\s+2\s/);
    expect(await sortedBy(page)).toEqual([["Requests", "descending"]]);
  });

  test("a phone sorts too, and shows teams, and keys by name", async () => {
    const page = await open("Usage", { viewport: PHONE });
    await page.getByLabel("Grouping").selectOption("team");
    await card(page, "Usage").toMatch(/research[^]*support[^]*None/);
    await press(page, "Requests");
    await firstRow(page).toContain("support");
    await page.getByLabel("Grouping").selectOption("key");
    await card(page, "Usage").toContain("Nightly build");
    await inspect(page, "usage by key");
  });

  test("charges are paged, found by request id, user and time, and downloaded as filtered", async () => {
    const page = await open("Charges", { timezoneId: "Asia/Tokyo" });
    async function search(label, text) {
      await page.getByLabel(label).fill(text);
      await page.getByLabel(label).press("Enter");
    }
    await firstRow(page).toContain("key Nightly build");
    await inspect(page, "charges");
    await press(page, "Next");
    await firstRow(page).toContain(`user-${USERS - 18}`);

    await search("Request id", ` ${topRequestId} `);
    await firstRow(page).toMatch(/zoe[^]*1\.234567891/);
    await search("Request id", "unknown");
    await card(page, "Charges").toContain("No charge matches");
    await press(page, "Download CSV");
    await alert(page).toContain("no rows");
    await search("Request id", "");
    await search("User", "user-1");
    await shown(() => page.locator("tbody tr").count()).toBe(2);
    expect(await downloaded(page, "Download CSV")).toBe(
      await csvOf("/tenants/acme/charges?user=user-1"),
    );

    const inHours = (hours) => new Date(Date.now() + hours * 3_600_000).toISOString().slice(0, 16);
    await search("From (UTC)", inHours(1));
    await card(page, "Charges").toContain("No charge matches");
    await search("Before (UTC)", inHours(0.5));
    await alert(page).toContain("must be earlier");
    await search("From (UTC)", inHours(-1));
    await shown(() => page.locator("tbody tr").count()).toBe(2);
  });

  async function chooseExport(page, choices) {
    await press(page, "Export usage");
    for (const [name, value] of Object.entries({ month: "all", ...choices }))
      await page.locator(`dialog [name=${name}]`).selectOption(value);
  }

  test("the operator's export has every page of every tenant, or saves nothing", async () => {
    const page = await signIn(ADMIN_TOKEN);
    let downloads = 0;
    page.on("download", () => downloads++);
    await chooseExport(page, { group_by: "user", format: "json" });
    await inspect(page, "export");
    await page.route(/\/admin\/usage.*cursor=/, (route) => route.abort(), { times: 1 });
    await press(page, "Download");
    await alert(page.getByRole("dialog")).toContain("does not answer");
    const json = await downloaded(page, "Download");
    expect(downloads).toBe(1);
    expect(json).toContain('"spend":0.000000001');
    const { rows } = JSON.parse(json);
    expect(rows).toHaveLength(USERS + 3);
    expect(rows.at(-1)).toMatchObject({ tenant: "globex", user: "gil", spend: 0.5 });

    // Short pages stand in for the 5,000 rows of a real one.
    await page.route(/format=csv/, (route) =>
      route.continue({ url: `${route.request().url()}&limit=70` }),
    );
    await chooseExport(page, { group_by: "user" });
    expect(await downloaded(page, "Download")).toBe(
      await csvOf("/usage?interval=month&group_by=user"),
    );
  });

  test("a manager exports one month of the tenant's own", async () => {
    const page = await open("Usage");
    const [{ time }] = (await acme.operator.get("/usage?interval=month")).rows.slice(-1);
    await chooseExport(page, { month: { index: 5 }, group_by: "team" });
    await press(page, "Download");
    await alert(page.getByRole("dialog")).toContain("no rows");
    await page.locator("dialog [name=month]").selectOption(time.slice(0, 7));
    expect(await downloaded(page, "Download")).toBe(
      await csvOf(`/tenants/acme/usage?interval=month&group_by=team&from=${time}`),
    );
  });
});
