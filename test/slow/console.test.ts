import { createHash, randomUUID } from "node:crypto";
import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { executablePath } from "../support/browser.ts";
import {
  alert,
  card,
  confirm,
  openTab,
  press,
  shown,
  submit,
  useConsole,
} from "../support/console.ts";
import { token } from "../support/gateway.ts";
import { useRig } from "../support/rig.ts";

const ADMIN_TOKEN = "an operator's token for tests, long enough";
const KEY_SECRET = "a secret that signs keys in tests, long enough";
const HOSTILE = "<img src=x onerror=alert(1)>";

const rig = useRig(
  (url) => ({
    plans: {
      test: { limits: { rate: { requests: "20/total" }, monthly: { spend: "5/month" } } },
      pro: { limits: { rate: { requests: "500/total" } } },
    },
    upstreams: { scarce: { url, capacity: { concurrent: 1 }, classes: { all: { queue: 7 } } } },
    routes: [
      { name: "scarce", path: "/scarce", upstream: "scarce" },
      { name: "report", path: "/report", upstream: "mock", jobs: "always", job_attempts: 1 },
      { name: "any", path: "/*", upstream: "mock" },
    ],
  }),
  { secrets: { ADMIN_TOKEN, KEY_SECRET } },
);

describe("the page", () => {
  test("is small, and its policy allows only its own script and style", async () => {
    const response = await rig.gateway.fetch("/_sluice/console");
    const html = await response.text();
    const hashOf = (tag) => {
      const [, text] = new RegExp(`<${tag}[^>]*>(.*?)</${tag}>`, "s").exec(html);
      return `${tag}-src 'sha256-${createHash("sha256").update(text).digest("base64")}'`;
    };
    expect(response.headers.get("content-security-policy").split("; ")).toEqual(
      expect.arrayContaining([
        "default-src 'none'",
        hashOf("script"),
        hashOf("style"),
        "connect-src 'self'",
        "frame-ancestors 'none'",
      ]),
    );
    expect(response.headers.get("x-content-type-options")).toBe("nosniff");
    expect(gzipSync(html).length).toBeLessThan(60 * 1024);
  });

  test("is sent again only when it has changed", async () => {
    const { headers } = await rig.gateway.fetch("/_sluice/console", { method: "HEAD" });
    const statusFor = async (etag) =>
      (await rig.gateway.fetch("/_sluice/console", { headers: { "if-none-match": etag } })).status;
    expect(headers.get("cache-control")).toBe("no-cache");
    expect(await statusFor(headers.get("etag"))).toBe(304);
    expect(await statusFor('"older"')).toBe(200);
  });
});

describe.skipIf(!executablePath)("in Chromium", { timeout: 120_000 }, () => {
  const { signIn, asManager } = useConsole(rig);
  const gauge = (page, name) =>
    shown(() => page.getByRole("meter", { name }).getAttribute("aria-valuenow"));

  test("a manager sees a gauge fall, tightens the limit and sees the refusal", async () => {
    const { caller, page } = await asManager();
    await gauge(page, "rate (plan)").toBe("20");
    await card(page, "Traffic").toContain("No requests in this period");
    await card(page, "Spend against budget").toContain("0.00 of 5.00");
    for (let sent = 0; sent < 5; sent++) await caller.send("/");
    await gauge(page, "rate (plan)").toBe("15");

    await press(page, "Tighten limit rate");
    expect(await page.getByLabel("Amount").inputValue()).toBe("20/total");
    await page.getByLabel("Amount").fill("1/fortnight");
    await press(page, "Save limit");
    await alert(page.getByRole("dialog")).toContain('"1/fortnight"');
    await page.getByLabel("Amount").fill("1/total");
    await submit(page, "Save limit");

    expect((await caller.send("/")).status).toBe(200);
    expect((await caller.send("/")).status).toBe(429);
    await gauge(page, "rate (own)").toBe("0");
    await card(page, "Traffic").toMatch(/Admitted\s+6\s+Refused\s+1\s/);
    await card(page, "Refusals").toMatch(/rate \(own\)\s+1$/);
    const chart = page.getByRole("img", { name: "Admitted against refused" });
    await chart.locator('rect.bad[height="100%"]').first().hover({ force: true });
    await card(page, "Traffic").toMatch(/\d\d:\d\d: [1-6] admitted, [01] refused/);

    await confirm(page, "Remove", "own limit rate");
    expect((await caller.send("/")).status).toBe(200);
    await openTab(page, "Usage");
    await card(page, "Usage").toMatch(/any\s+8\s+1\s+7\s/);
  });

  test("a key is shown once, works until it is revoked, and its name stays text", async () => {
    const { caller, page } = await asManager();
    await openTab(page, "Keys");
    await card(page, "API keys").toContain("no keys yet");
    await press(page, "New key");
    await page.keyboard.type(HOSTILE);
    await page.keyboard.press("Enter");
    const key = await page.getByLabel("Your key").inputValue();
    const withKey = { headers: { authorization: `Bearer ${key}` } };
    await submit(page, "Done");

    await card(page, "API keys").toContain(HOSTILE);
    expect(await page.locator("img").count()).toBe(0);
    expect(await page.content()).not.toContain(key);
    expect((await caller.send("/", withKey)).status).toBe(200);
    const holder = await signIn(key);
    await gauge(holder, "rate (plan)").toBe("19");

    await confirm(page, "Revoke", "key");
    expect((await caller.send("/", withKey)).status).toBe(401);
    await alert(holder).toContain("no longer accepted");
    await openTab(page, "Audit");
    await card(page, "Audit log").toContain(HOSTILE);
  });

  test("a manager closes a stream, retries a dead job and cancels it", async () => {
    const { caller, page } = await asManager();
    const { client } = await caller.stream("/events");
    await openTab(page, "Streams");
    await confirm(page, "Close", "stream on any");
    expect((await client.finished()).text).toContain('"closed"');
    await card(page, "Open streams").toContain("No stream is open");

    const first = caller.expectCall();
    await caller.send("/report", { headers: first.headers });
    (await first.arrival).response.writeHead(500).end();
    const attempts = () => rig.upstream.seen.filter(({ url }) => url === "/report").length;
    await openTab(page, "Jobs");
    await confirm(page, "Retry", "job");
    await shown(() => page.getByRole("table").innerText()).toContain("completed");
    expect(attempts()).toBe(2);

    const held = caller.expectCall();
    await caller.send("/report", { headers: held.headers });
    await held.arrival;
    await confirm(page, "Cancel", "job");
    await shown(() => page.getByRole("table").innerText()).toContain("canceled");
  });

  test("a plain user is offered only what a user may do", async () => {
    const page = await signIn(await token(randomUUID(), { sub: HOSTILE }));
    await gauge(page, "rate (plan)").toBe("20");
    expect(await page.getByRole("banner").innerText()).toContain(HOSTILE);
    expect(await page.getByRole("navigation").getByRole("link").allInnerTexts()).toEqual([
      "Overview",
      "Jobs",
    ]);
    expect(await page.getByRole("button").allInnerTexts()).toEqual([
      "Sign out",
      "Explain a request",
    ]);
  });

  test("the operator's first call about a new tenant names its location", async () => {
    const page = await signIn(ADMIN_TOKEN);
    await press(page, "New tenant");
    await page.getByRole("dialog").getByRole("textbox").fill("far-away");
    await page.getByRole("dialog").getByRole("combobox").selectOption("oc");
    const first = page.waitForRequest(/far-away/);
    await submit(page, "Set up");
    expect((await first).url()).toMatch(/\/admin\/tenants\/far-away\?location=oc$/);
    await page.getByRole("heading", { name: "far-away" }).waitFor();
  });

  test("the operator opens a tenant, assigns a plan, overrides a limit and suspends", async () => {
    const caller = await rig.caller();
    await caller.send("/");
    const page = await signIn(ADMIN_TOKEN);
    await page.getByRole("searchbox").fill(caller.tenant);
    await openTab(page, caller.tenant);
    await gauge(page, "rate (plan)").toBe("19");

    await press(page, `Assign plan to ${caller.tenant}`);
    await page.getByRole("dialog").getByRole("combobox").selectOption("pro");
    await submit(page, "Assign");
    await gauge(page, "rate (plan)").toBe("499");

    await press(page, "Override limit rate");
    await page.getByLabel("Amount").fill("900/total");
    await submit(page, "Save limit");
    await gauge(page, "rate (operator)").toBe("899");
    await confirm(page, "Reset", "limit rate");
    await gauge(page, "rate (operator)").toBe("900");

    await press(page, "Add limit");
    await page.getByLabel("Name").fill("seats");
    await page.getByLabel("Meter").selectOption("concurrent");
    await page.getByLabel("Amount").fill("3");
    await submit(page, "Save limit");
    await gauge(page, "seats (operator)").toBe("3");

    await confirm(page, "Suspend", "tenant");
    expect((await caller.send("/")).status).toBe(403);
    await confirm(page, "Resume", "tenant");
    expect((await caller.send("/")).status).toBe(200);
  });

  test("the operator watches an upstream's queue, and pauses and resumes it", async () => {
    const caller = await rig.caller();
    const page = await signIn(ADMIN_TOKEN);
    const { response } = await caller.call("/scarce");
    const waiting = caller.send("/scarce");
    await card(page, "Upstreams").toMatch(/1 of 1 in use[^]*1 of 7 waiting/);

    await confirm(page, "Pause", "upstream scarce");
    response.end();
    await card(page, "Upstreams").toMatch(/paused[^]*0 of \d in use/);
    await confirm(page, "Resume", "upstream scarce");
    await waiting;
    expect((await caller.send("/scarce")).status).toBe(200);
  });

  test("a wrong credential and a lost connection are explained", async () => {
    await alert(await signIn("not-a-credential")).toMatch(/credential|token/i);

    const { page } = await asManager();
    await gauge(page, "rate (plan)").toBe("20");
    await page.context().setOffline(true);
    await alert(page).toContain("does not answer");
    await gauge(page, "rate (plan)").toBe("20");
    await page.context().setOffline(false);
    await shown(() => page.getByRole("alert").count()).toBe(0);
  });

  test("a hidden page asks for nothing, and catches up when it is shown", async () => {
    const { caller, page } = await asManager();
    await card(page, "Traffic").toContain("No requests");
    await page.clock.install();
    // A headless page is always visible.
    const setHidden = (value) =>
      page.evaluate((hidden) => {
        Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
        document.dispatchEvent(new Event("visibilitychange"));
      }, value);

    await setHidden(true);
    await page.evaluate(() => {
      const original = fetch;
      globalThis.fetches = 0;
      globalThis.fetch = (...call) => (globalThis.fetches++, original(...call));
      document.dispatchEvent(new Event("visibilitychange"));
    });
    await caller.send("/");
    await page.clock.runFor(60_000);
    expect(await page.evaluate(() => globalThis.fetches)).toBe(0);
    await setHidden(false);
    await gauge(page, "rate (plan)").toBe("19");
  });

  test("a dialog closes on Escape and gives the focus back, and a phone needs no sideways scroll", async () => {
    const { caller, page } = await asManager({ viewport: { width: 360, height: 720 } });
    await caller.send("/");
    await page.locator(".chart").waitFor();
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(360);

    await page.getByRole("button", { name: "Add limit" }).press("Enter");
    await page.getByRole("dialog").waitFor();
    await page.keyboard.press("Escape");
    await shown(() => page.locator(":focus").innerText()).toBe("Add limit");
  });
});
