// Drives the console in Chromium. SCREENSHOTS=/some/folder saves a picture at each `inspect`.
import { chromium } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { executablePath } from "./browser.ts";
import { token } from "./gateway.ts";

const PATIENCE = { timeout: 30_000, interval: 100 };
const TOUCH_TARGET_PX = 44;
const DESKTOP = { width: 1280, height: 800 };
export const PHONE = { width: 360, height: 640 };

/** One browser for the enclosing `describe`. */
export function useConsole(rig) {
  let browser;
  beforeAll(async () => {
    browser = await chromium.launch({ executablePath });
  });
  afterAll(() => browser?.close());

  /** Signs in by keyboard. Whatever the test then does, the page must keep the promises below. */
  async function signIn(credential, options?) {
    const page = await browser.newPage(options);
    const faults = [];
    const urls = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("request", (request) => urls.push(request.url()));
    await page.exposeFunction("reportFault", (fault) => faults.push(fault));
    await page.addInitScript(() =>
      addEventListener("securitypolicyviolation", (event) => reportFault(event.violatedDirective)),
    );
    onTestFinished(async () => {
      const stored = await page.evaluate(() => localStorage.length + sessionStorage.length);
      const addresses = [...urls, page.url()];
      await page.close();
      expect(faults).toEqual([]);
      expect(stored).toBe(0);
      expect(addresses.filter((url) => !url.startsWith(`${rig.gateway.url}/_sluice/`))).toEqual([]);
      expect(addresses.filter((url) => decodeURIComponent(url).includes(credential))).toEqual([]);
    });
    // Interception that began just before a request might miss it.
    await page.route("/nothing", (route) => route.fallback());
    await page.goto(`${rig.gateway.url}/_sluice/console`);
    await page.locator("input:focus").fill(credential);
    await page.keyboard.press("Enter");
    return page;
  }

  /** Signs in as the manager of a new tenant. */
  async function asManager(options?) {
    const caller = await rig.caller();
    const credential = await token(caller.tenant, { scope: "sluice:manage" });
    return { caller, credential, page: await signIn(credential, options) };
  }

  return { signIn, asManager };
}

export const press = (within, name) => within.getByRole("button", { name, exact: true }).click();
export const openTab = (page, name) => page.getByRole("link", { name, exact: true }).click();

// Each of these takes a matcher, and waits for it to hold.
export const shown = (read) => expect.poll(read, PATIENCE);
export const card = (page, name) => shown(() => page.getByRole("region", { name }).innerText());
export const alert = (within) => shown(() => within.getByRole("alert").first().innerText());
export const outcome = (page) =>
  shown(() => page.getByRole("status", { name: "Outcome" }).innerText());

/** Presses a button of the open dialog, and waits for the dialog to close. */
export async function submit(page, verb) {
  await press(page.getByRole("dialog"), verb);
  await page.getByRole("dialog").waitFor({ state: "detached" });
}

export async function confirm(page, verb, subject) {
  await page.getByRole("button", { name: `${verb} ${subject}` }).click();
  await submit(page, verb);
}

/** Has the page poll now, which spares a test the wait. */
export const refresh = (page) =>
  page.evaluate(() => document.dispatchEvent(new Event("visibilitychange")));

function interceptNext(page, method, handle) {
  let isTaken = false;
  return page.route("**/_sluice/**", async (route) => {
    if (isTaken || route.request().method() !== method) return route.fallback();
    isTaken = true;
    await handle(route, await route.fetch());
  });
}

/** The gateway carries out the page's next request of this method, and its answer never arrives. */
export const loseAnswer = (page, method) => interceptNext(page, method, (route) => route.abort());

/** Keeps back the answer to the page's next request of this method. Resolves to what delivers it. */
export async function delayAnswer(page, method) {
  let deliver;
  const released = new Promise((resolve) => (deliver = resolve));
  await interceptNext(page, method, (route, response) =>
    released.then(() => route.fulfill({ response })),
  );
  return deliver;
}

/** Runs in the page. A tick box is pressed through its label. */
function findLayoutFaults(minimumPx) {
  const dialog = document.querySelector("dialog");
  const small = [...(dialog ?? document).querySelectorAll("a, button, input, select, summary")]
    .filter((control) => control.checkVisibility())
    .map((control) => control.closest(".tick") ?? control)
    .map((target) => ({ target, box: target.getBoundingClientRect() }))
    .filter(({ box }) => Math.round(Math.min(box.width, box.height)) < minimumPx)
    .map(({ target, box }) => `${box.width} by ${box.height} px: ${target.outerHTML}`);
  const wide = [
    document.documentElement,
    ...document.querySelectorAll("dialog, .card, td, li, button"),
  ]
    .filter(({ scrollWidth, clientWidth }) => clientWidth > 0 && scrollWidth > clientWidth + 1)
    .map((element) => `Overflows sideways: ${element.outerHTML.slice(0, 200)}`);
  return [...small, ...wide];
}

/** Checks that, on a phone, what is in view has large touch targets and does not overflow sideways. */
export async function inspect(page, name) {
  const folder = process.env.SCREENSHOTS;
  const original = page.viewportSize();
  for (const size of folder ? [DESKTOP, PHONE] : [PHONE]) {
    await page.setViewportSize(size);
    if (!folder) continue;
    const fullPage = (await page.getByRole("dialog").count()) === 0;
    const path = `${folder}/${name.replace(/\W+/g, "-")}-${size.width}.png`;
    await page.screenshot({ path, fullPage, animations: "disabled" });
  }
  expect.soft(await page.evaluate(findLayoutFaults, TOUCH_TARGET_PX), name).toEqual([]);
  await page.setViewportSize(original);
}
