import { runInDurableObject } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { Webhook } from "standardwebhooks";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { PLATFORM } from "../../durable-objects/platform.ts";
import { Schema } from "../../durable-objects/schema.ts";
import { namedTenant } from "../../src/auth/caller.ts";
import { DAY_MS } from "../../src/lib/util/units.ts";
import { parsePolicy } from "../../src/policy/load.ts";
import { Notifier } from "../../src/state/jobs/notifier.ts";
import { webhookEventOf } from "../../src/state/jobs/webhook-events.ts";
import { ADD_WEBHOOK_WAITS, CREATE_WEBHOOK_EVENTS } from "../../src/state/jobs/webhook-table.ts";
import { breakerAlert } from "../../src/state/monitor/alert.ts";
import { CREATE_PARKED_ALERTS, ParkedAlerts } from "../../src/state/monitor/parked-alerts.ts";
import { isolate } from "../unit/support/reports.ts";

const RECEIVER = "http://receiver.invalid/";
const NEXT_RECEIVER = "http://next.invalid/";
const KEY = new Uint8Array(32);
const MINUTE_MS = 60_000;
const START_MS = Date.parse("2100-01-01");

let lines;
let posts;
let replies;
beforeEach(() => {
  [lines, posts, replies] = [[], [], []];
  vi.setSystemTime(START_MS);
  vi.stubGlobal("fetch", async (url, init) => {
    posts.push({ url, ...init, id: init.headers["webhook-id"], afterMs: Date.now() - START_MS });
    return replies.shift()?.(init) ?? new Response(null, { status: 204 });
  });
  vi.spyOn(console, "log").mockImplementation((line) => {
    // A request of an earlier file, which shares the isolate, may still log its line.
    const fields = JSON.parse(line);
    if (fields.event !== "request") lines.push(fields);
  });
});
afterEach(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
  vi.unstubAllGlobals();
});

const answer = (status, headers) => () => new Response(null, { status, headers });
const webhookEvent = (id, route = "work") => ({ id: String(id), route, body: "{}" });
const lost = () => lines.filter(({ event }) => event === "notice_lost").map(({ id }) => id);

/** `work` gets a Notifier on new tables, and the policy that it reads. */
const withNotifier = (work) =>
  runInDurableObject(env.RUNNER.getByName(crypto.randomUUID()), (_, { storage }) => {
    const policy = { url: RECEIVER, version: "first" };
    const ports = {
      ...PLATFORM,
      urlOf: () => policy.url,
      keys: () => [KEY],
      policyVersion: () => policy.version,
    };
    return work(
      new Notifier(new Schema(storage, [CREATE_WEBHOOK_EVENTS, ADD_WEBHOOK_WAITS]), ports),
      policy,
    );
  });

/** Wakes it whenever it asks, until it has nothing left to do before `untilMs`. */
async function drain(notifier, untilMs = Infinity) {
  while ((notifier.nextDueMs ?? Infinity) < START_MS + untilMs) {
    vi.setSystemTime(Math.max(Date.now(), notifier.nextDueMs));
    await Promise.all(notifier.sendDue());
  }
}

describe("a webhook event", () => {
  test("has its first and last failure logged, with its job and tenant", () =>
    withNotifier(async (notifier) => {
      const tenant = namedTenant("Київ");
      replies = Array(10).fill(answer(503));
      notifier.add(
        webhookEventOf({ id: "j", tenant, route: "work", status: "completed", revision: 3 }, 0),
      );
      await drain(notifier);

      const fields = {
        time: expect.any(String),
        id: "msg_j_3",
        type: "job.completed",
        job_id: "j",
        tenant,
        route: "work",
        cause: "The receiver answered 503",
      };
      expect(lines).toEqual([
        { event: "notice_failed", ...fields },
        { event: "notice_lost", ...fields },
      ]);
    }));

  test("is sent again under one id until it is taken, signed anew each time", () =>
    withNotifier(async (notifier) => {
      replies = [answer(500), () => Promise.reject(new Error("reset"))];
      notifier.add(webhookEvent("a"));
      await drain(notifier);

      expect(posts.map(({ id }) => id)).toEqual(["a", "a", "a"]);
      for (const { body, headers, afterMs } of posts) {
        vi.setSystemTime(START_MS + afterMs);
        expect(new Webhook(KEY, { format: "raw" }).verify(body, headers)).toEqual({});
      }
    }));

  test("is dropped and logged when 10,000 later ones have been made", () =>
    withNotifier((notifier) => {
      for (let at = 0; at < 10_000; at++) notifier.add(webhookEvent(at));
      expect(lost()).toEqual([]);
      notifier.add(webhookEvent(10_000));
      expect(lost()).toEqual(["0"]);
      return Promise.all(notifier.sendDue()).then(() =>
        expect(posts.map(({ id }) => id).toSorted()).toEqual(["1", "2", "3", "4"]),
      );
    }));

  test("waits while four others are being posted", () =>
    withNotifier(async (notifier) => {
      for (let at = 0; at < 5; at++) notifier.add(webhookEvent(at));
      const sendings = [...notifier.sendDue(), ...notifier.sendDue()];
      expect(sendings).toHaveLength(4);
      await Promise.all(sendings);
      expect(await Promise.all(notifier.sendDue())).toHaveLength(1);
    }));

  test("is tried ten times, for 15 s each", () =>
    withNotifier(async (notifier) => {
      const timeout = vi.spyOn(AbortSignal, "timeout").mockReturnValue(AbortSignal.abort());
      replies = Array(11).fill(({ signal }) => signal.throwIfAborted());
      notifier.add(webhookEvent("a"));
      await drain(notifier);
      expect(timeout.mock.calls).toEqual(Array(10).fill([15_000]));
      expect(notifier.nextDueMs).toBeUndefined();
    }));
});

describe("a receiver", () => {
  const inAnHour = new Date(START_MS + 60 * MINUTE_MS).toUTCString();

  test.each([
    [503, "120", 2 * MINUTE_MS],
    [429, inAnHour, 60 * MINUTE_MS],
    [503, "999999999999", DAY_MS],
    [429, "soon", 2000],
    [502, "", 2000],
  ])("that answers %i with Retry-After %j gets nothing for %i ms", (status, wait, pauseMs) =>
    withNotifier(async (notifier) => {
      replies = [answer(status, { "retry-after": wait })];
      notifier.add(webhookEvent("a"));
      await drain(notifier, 1);
      notifier.add(webhookEvent("b"));
      notifier.add(webhookEvent("elsewhere", "other"));
      await drain(notifier);

      const times = posts.map(({ id, afterMs }) => `${id} ${afterMs}`);
      expect(times.toSorted()).toEqual(["a 0", `a ${pauseMs}`, `b ${pauseMs}`, "elsewhere 0"]);
    }),
  );

  test("that answers 410 gets nothing more for a day, and what it misses is logged", () =>
    withNotifier(async (notifier) => {
      replies = [answer(410)];
      notifier.add(webhookEvent("a"));
      await drain(notifier);
      vi.setSystemTime(START_MS + DAY_MS - 60 * MINUTE_MS);
      notifier.add(webhookEvent("b"));
      await drain(notifier);
      vi.setSystemTime(START_MS + DAY_MS);
      notifier.add(webhookEvent("c"));
      await drain(notifier);

      expect(posts.map(({ id }) => id)).toEqual(["a", "c"]);
      expect(lost()).toEqual(["a", "b"]);
    }));

  test("that a deploy replaces leaves what it refused with 410 to the next", () =>
    withNotifier(async (notifier, policy) => {
      replies = [answer(410)];
      notifier.add(webhookEvent("a"));
      await drain(notifier, 5 * MINUTE_MS);
      Object.assign(policy, { url: NEXT_RECEIVER, version: "second" });
      await drain(notifier);

      expect(posts).toMatchObject([
        { url: RECEIVER },
        { url: NEXT_RECEIVER, afterMs: 5 * MINUTE_MS },
      ]);
      expect(lost()).toEqual([]);
    }));

  test("that never comes has its event given up after ten minutes", () =>
    withNotifier(async (notifier, policy) => {
      policy.url = undefined;
      notifier.addForNextPolicy(webhookEvent("a"));
      await drain(notifier);
      expect([posts, lost(), Date.now() - START_MS]).toEqual([[], ["a"], 10 * MINUTE_MS]);
    }));
});

describe("an alert", () => {
  const BROKEN = { errors: ["a mistake"] };
  const [SILENT, SOUND] = [{}, { webhook: RECEIVER }].map((alerts) =>
    parsePolicy({ alerts }, { WEBHOOK_SECRET: "a secret" }),
  );

  const withMonitor = (work) =>
    runInDurableObject(env.MONITOR.getByName(crypto.randomUUID()), async (monitor, { storage }) => {
      const report = isolate();
      await work({
        storage,
        raiseUnder(parsed) {
          monitor.loadPolicy = () => parsed;
          return monitor.merge([report({ alerts: [breakerAlert("llm", 0)] })]);
        },
        async wakeUnder(parsed) {
          monitor.loadPolicy = () => parsed;
          vi.setSystemTime(await storage.getAlarm());
          await storage.deleteAlarm();
          monitor.alarm();
          await scheduler.wait(0);
        },
      });
      await storage.deleteAlarm();
    });
  const until = (check) => expect.poll(check, { interval: 5 });

  test("that is waiting outlasts a policy with errors", () =>
    withMonitor(async ({ raiseUnder, wakeUnder }) => {
      replies = [answer(503)];
      await raiseUnder(SOUND);
      await until(() => lines.at(-1).event).toBe("notice_failed");
      expect(lines[0]).toMatchObject({ event: "alert", upstream: "llm" });

      await wakeUnder(BROKEN);
      await wakeUnder(SOUND);
      await until(() => posts).toHaveLength(2);
    }));

  test.each([
    ["no webhook", SILENT],
    ["errors", BROKEN],
  ])("that meets a policy with %s is sent once when a deploy brings a webhook", (_, before) =>
    withMonitor(async ({ raiseUnder, wakeUnder }) => {
      await raiseUnder(before);
      while (Date.now() < START_MS + 5 * MINUTE_MS) await wakeUnder(before);
      await wakeUnder(SOUND);
      await until(() => posts).toHaveLength(1);
      await raiseUnder(SOUND);

      expect(lines.filter(({ event }) => event === "alert")).toHaveLength(1);
      expect(Date.parse(JSON.parse(posts[0].body).timestamp)).toBe(START_MS);
    }),
  );

  test("that has no webhook is forgotten when 10,000 later ones have come", () =>
    runInDurableObject(env.RUNNER.getByName(crypto.randomUUID()), (_, { storage }) => {
      const parked = new ParkedAlerts(new Schema(storage, [CREATE_PARKED_ALERTS]));
      for (let at = 0; at <= 10_000; at++) parked.add(breakerAlert("llm", at), at);
      const kept = parked.takeRecent(10_000);
      expect([kept.length, kept[0].raisedAtMs]).toEqual([10_000, 1]);
    }));

  test("wakes a Monitor without a webhook for ten minutes only, and can be raised again later", () =>
    withMonitor(async ({ raiseUnder, wakeUnder, storage }) => {
      await raiseUnder(SILENT);
      while (await storage.getAlarm()) await wakeUnder(SILENT);
      expect(Date.now() - START_MS).toBe(10 * MINUTE_MS);
      await raiseUnder(SILENT);
      expect(await storage.getAlarm()).toBeNull();

      await raiseUnder(SOUND);
      await until(() => posts).toHaveLength(1);
      expect(Date.parse(JSON.parse(posts[0].body).timestamp)).toBe(Date.now());
    }));
});
