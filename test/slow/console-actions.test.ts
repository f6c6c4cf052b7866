import { describe, expect, onTestFinished, test } from "vitest";
import { executablePath } from "../support/browser.ts";
import {
  alert,
  card,
  delayAnswer,
  inspect,
  loseAnswer,
  openTab,
  outcome,
  PHONE,
  press,
  refresh,
  shown,
  submit,
  useConsole,
} from "../support/console.ts";
import { SSE } from "../support/events.ts";
import { useRig } from "../support/rig.ts";

const ADMIN_TOKEN = "an operator's token for tests, long enough";
const KEY_SECRET = "a secret that signs keys in tests, long enough";
const LONG_NAME = "long".repeat(15);

const rig = useRig(
  (url) => ({
    plans: { test: { limits: { rate: { requests: "200/min" }, monthly: { spend: "5/month" } } } },
    upstreams: { scarce: { url, capacity: { concurrent: 1 } } },
    routes: [
      { name: "scarce", path: "/scarce", upstream: "scarce" },
      { name: "report", path: "/report", upstream: "mock", jobs: "always" },
      { name: "any", path: "/*", upstream: "mock" },
    ],
  }),
  { secrets: { ADMIN_TOKEN, KEY_SECRET } },
);

async function api(credential, method, path, body?) {
  const headers = { authorization: `Bearer ${credential}`, "content-type": "application/json" };
  const init = { method, headers, body: JSON.stringify(body) };
  const response = await rig.gateway.fetch(`/_sluice${path}`, init);
  expect(response.ok).toBe(true);
  return response.status === 204 ? undefined : response.json();
}

const makeKey = (credential, fields) => api(credential, "POST", "/v1/keys", fields);
const keyNames = async (credential) =>
  (await api(credential, "GET", "/v1/keys")).keys.map(({ name }) => name);
const focused = (page) => shown(() => page.locator(":focus").innerText());

/** Submits a job, and returns the upstream's end of its call. */
async function startJob(caller) {
  const { headers, arrival } = caller.expectCall();
  const { id } = JSON.parse((await caller.send("/report", { headers })).text);
  onTestFinished(async () => void (await arrival).response.end());
  return { id, ...(await arrival) };
}

describe.skipIf(!executablePath)("in Chromium", { timeout: 120_000 }, () => {
  const { signIn, asManager } = useConsole(rig);

  async function openNewKey(options?) {
    const session = await asManager(options);
    await openTab(session.page, "Keys");
    await press(session.page, "New key");
    await session.page.keyboard.type("ci");
    return session;
  }

  test("a confirmation whose answer is lost repeats its action, and never the opposite", async () => {
    const caller = await rig.caller();
    await caller.send("/");
    const page = await signIn(ADMIN_TOKEN);
    async function confirmTwice(verb, subject) {
      await press(page, `${verb} ${subject}`);
      await loseAnswer(page, "PATCH");
      await press(page.getByRole("dialog"), verb);
      await alert(page.getByRole("dialog")).toContain("may have made the change");
      await page.locator(`[aria-label="Resume ${subject}"]`).waitFor();
      await page.keyboard.press("Enter");
    }

    await confirmTwice("Pause", "upstream scarce");
    await outcome(page).toContain("scarce is paused");
    const { upstreams } = await api(ADMIN_TOKEN, "GET", "/admin/upstreams");
    expect(upstreams).toContainEqual(expect.objectContaining({ name: "scarce", paused: true }));
    await focused(page).toBe("Resume");

    await page.evaluate((tenant) => (location.hash = `#/tenants/${tenant}`), caller.tenant);
    await confirmTwice("Suspend", `tenant ${caller.tenant}`);
    await outcome(page).toContain("is suspended");
    expect((await caller.send("/")).status).toBe(403);
  });

  test("a confirmation outlives its row, and the focus then goes to the card", async () => {
    const { caller, page } = await asManager();
    const { id } = await startJob(caller);
    await openTab(page, "Jobs");
    const name = `Cancel job ${id.slice(0, 8)}`;
    await press(page, name);
    for (let later = 0; later < 20; later++) await caller.send("/report");
    await refresh(page);
    await page.locator(`button[aria-label="${name}"]`).waitFor({ state: "detached" });
    await submit(page, "Cancel");
    await outcome(page).toBe(`Job ${id.slice(0, 8)} is canceled.`);
    await focused(page).toMatch(/^Jobs/);
  });

  test("a form's error comes into view on a phone", async () => {
    const { page } = await asManager({ viewport: { ...PHONE, height: 400 } });
    await press(page, "Tighten limit rate");
    await page.getByLabel("Amount").fill("1/fortnight");
    await page.keyboard.press("Enter");
    await alert(page.getByRole("dialog")).toContain("fortnight");
    const { y, height } = await page.getByRole("dialog").getByRole("alert").boundingBox();
    expect(y).toBeGreaterThan(0);
    expect(y + height).toBeLessThan(400);
  });

  test("a double click makes one key, whose secret stays whatever comes under the pointer", async () => {
    const { credential, page } = await openNewKey();
    const deliver = await delayAnswer(page, "POST");
    await page.getByRole("button", { name: "Create key" }).dblclick();
    await page.keyboard.press("Enter");
    deliver();
    const { x, y } = await page.getByRole("button", { name: "Done" }).boundingBox();
    await page.mouse.move(x + 5, y + 5);
    await page.mouse.down({ clickCount: 2 });
    await page.mouse.up({ clickCount: 2 });
    await inspect(page, "secret");
    const hiddenPx = (box) => box.scrollHeight - box.clientHeight;
    expect(await page.getByLabel("Your key").evaluate(hiddenPx)).toBe(0);
    expect(await page.getByLabel("Your key").isVisible()).toBe(true);
    expect(await keyNames(credential)).toEqual(["ci"]);
    await submit(page, "Done");
    await focused(page).toBe("New key");
  });

  test("no way back dismisses a key that is being made or shown", async () => {
    const { caller, page } = await openNewKey();
    async function tryToLeave() {
      for (let presses = 0; presses < 3; presses++) await page.keyboard.press("Escape");
      await page.evaluate(() => history.back());
      await page.locator(".gauges").waitFor();
      await page.evaluate(() => history.forward());
      await page.locator(".gauges").waitFor({ state: "detached" });
    }
    const deliver = await delayAnswer(page, "POST");
    await page.keyboard.press("Enter");
    await page.getByRole("button", { name: "Back" }).click({ force: true });
    await tryToLeave();
    deliver();
    const key = await page.getByLabel("Your key").inputValue();
    await tryToLeave();

    const asked = page.waitForEvent("dialog");
    await page.evaluate(() => void setTimeout(() => location.reload()));
    await (await asked).dismiss();
    expect(await page.getByLabel("Your key").isVisible()).toBe(true);
    const headers = { authorization: `Bearer ${key}` };
    expect((await caller.send("/", { headers })).status).toBe(200);
  });

  test("a key whose answer is lost is revoked, even if the gateway is away for a while", async () => {
    const { credential, page } = await openNewKey();
    const namesake = await makeKey(credential, { name: "ci" });
    const ids = async () => (await api(credential, "GET", "/v1/keys")).keys.map(({ id }) => id);
    await loseAnswer(page, "POST");
    await page.keyboard.press("Enter");
    await alert(page.getByRole("dialog")).toContain("that key is revoked");
    expect(await ids()).toEqual([namesake.id]);

    await page.route(/keys\?limit=200/, (route) => route.abort(), { times: 1 });
    await loseAnswer(page, "POST");
    await page.keyboard.press("Enter");
    await alert(page.getByRole("dialog")).toContain("revokes it once it can");
    await submit(page, "Back");
    await shown(ids).toEqual([namesake.id]);
  });

  test("a key shows its team and its expiry, moves, and is revoked with its descendants", async () => {
    const { credential, page } = await openNewKey();
    const old = await makeKey(credential, { name: "old" });
    await api(credential, "PATCH", `/v1/keys/${old.id}`, { expires_at: "2020-01-01T00:00:00Z" });
    const leaked = await makeKey(credential, { name: "leaked", manage: true });
    await makeKey(leaked.key, { name: "child" });
    await page.getByRole("dialog").getByLabel(/^Team/).fill("search");
    await press(page, "Create key");
    await submit(page, "Done");
    const row = (name) => shown(() => page.getByRole("row", { name }).innerText());
    await row(/^old/).toContain("expired");
    await row(/^ci/).toMatch(/search\s+user/);
    await row(/^child/).toContain(`Key ${leaked.id}`);
    await inspect(page, "keys");

    await press(page, "Move key ci");
    await page.getByRole("dialog").getByLabel(/^Team/).fill("ads");
    await submit(page, "Move");
    await row(/^ci/).toMatch(/ads\s+user/);

    await press(page, "Revoke key leaked");
    await page.getByLabel("Also revoke").check();
    await submit(page, "Revoke");
    await outcome(page).toBe("Key leaked is revoked, with every key that came of it.");
    expect(await keyNames(credential)).toEqual(["old", "ci"]);
    await focused(page).toMatch(/^API keys/);
  });

  test("closing a job's stream says that it cancels the job, and does", async () => {
    const { caller, credential, page } = await asManager();
    const { id, response } = await startJob(caller);
    response.writeHead(200, { "content-type": SSE }).write("data: 1\n\n");
    await shown(async () => (await api(credential, "GET", "/v1/streams")).streams).toHaveLength(1);
    await openTab(page, "Streams");
    await press(page, "Close stream on report");
    expect(await page.getByRole("dialog").innerText()).toContain("cancels the job");
    await submit(page, "Close");
    await outcome(page).toContain(`cancels job ${id.slice(0, 8)}`);
    await openTab(page, "Jobs");
    await card(page, "Jobs").toMatch(/canceled[^]*closed by a manager/);
  });

  test("canceling a job that has just ended says how it ended", async () => {
    const { caller, credential, page } = await asManager();
    const { id, response } = await startJob(caller);
    await openTab(page, "Jobs");
    await press(page, `Cancel job ${id.slice(0, 8)}`);
    response.end("done");
    await shown(() => api(credential, "GET", `/v1/jobs/${id}`)).toHaveProperty("finished_at");
    await press(page.getByRole("dialog"), "Cancel");
    await alert(page.getByRole("dialog")).toMatch(/Nothing was canceled.*completed/);
  });

  /** Inspects what is in view, and one dialog of each kind that it offers. */
  async function inspectWithDialogs(page, screen, seen) {
    await shown(() => page.locator(".skeleton").count()).toBe(0);
    await inspect(page, screen);
    for (const button of await page.locator("[aria-haspopup=dialog]:visible").elementHandles()) {
      const name = `${screen} ${await button.innerText()}`;
      if (seen.has(name)) continue;
      seen.add(name);
      await button.evaluate((it) => it.click());
      await page.getByRole("dialog").waitFor();
      await shown(() => page.locator(".skeleton").count()).toBe(0);
      await inspect(page, name);
      await page.keyboard.press("Escape");
      await page.getByRole("dialog").waitFor({ state: "detached" });
    }
  }

  test("every screen and dialog fits a phone, and has large touch targets", async () => {
    const caller = await rig.caller({ sub: LONG_NAME, scope: "sluice:manage" });
    const credential = caller.credentials.authorization.replace("Bearer ", "");
    await makeKey(credential, { name: LONG_NAME, user: LONG_NAME, team: LONG_NAME, manage: true });
    await api(credential, "PUT", `/v1/limits/${LONG_NAME}`, { requests: "9/min", per: "user" });
    await caller.send("/");
    await caller.stream("/");
    await startJob(caller);

    const wrong = await signIn("not-a-credential", { viewport: PHONE });
    await alert(wrong).toBeTruthy();
    await inspect(wrong, "sign-in");
    const seen = new Set();
    async function walk(page, who) {
      await page.getByRole("heading", { level: 2 }).first().waitFor();
      const tabs = await page.locator(".tabs a").allInnerTexts();
      if (tabs.length === 0) await inspectWithDialogs(page, who, seen);
      for (const tab of tabs) {
        await page.locator(".tabs").getByRole("link", { name: tab, exact: true }).click();
        await shown(() => page.locator(".tabs [aria-current]").innerText()).toBe(tab);
        await inspectWithDialogs(page, `${who} ${tab}`, seen);
      }
    }
    await walk(await signIn(credential, { viewport: PHONE }), "manager");
    const page = await signIn(ADMIN_TOKEN, { viewport: PHONE });
    await walk(page, "gateway");
    await page.evaluate((tenant) => (location.hash = `#/tenants/${tenant}`), caller.tenant);
    await page.getByRole("heading", { name: caller.tenant }).waitFor();
    await inspectWithDialogs(page, "operator", seen);
    expect([...seen]).toEqual(
      expect.arrayContaining(["manager Keys Revoke", "manager Streams Close", "operator Suspend"]),
    );
  });
});
