import { setTimeout as sleep } from "node:timers/promises";
import { Webhook } from "standardwebhooks";
import { describe, expect, test } from "vitest";
import { jobRoute, outcome, useJobs, useReceiver } from "../support/jobs.ts";
import { answer, silence } from "../support/pools.ts";
import { JSON_TYPE } from "../support/provider.ts";
import { eventually } from "../support/wire.ts";

const BOT_SECRET = "a secret of the bot's platform";
const WEBHOOK_SECRET = `whsec_${btoa("thirty-two bytes to sign notices")}`;
const OLD_SECRET = "the plain secret that is on its way out";
const BOTS = ["repeats", "chatty", "swamped"];

const receiver = await useReceiver();

const rig = useJobs(
  () => ({
    tenants: { swamped: "short-backlog" },
    plans: { "short-backlog": { limits: { backlog: { jobs: 3 } } } },
    routes: [
      ...BOTS.map((tenant) =>
        jobRoute(tenant, {
          auth: { header: "x-bot-secret", secret: "${BOT_SECRET}", tenant },
          facts: { user: "body:/message/from/id", idempotency_key: "body:/update_id" },
          job_order: "user",
          refusal: { status: 200, body: "busy" },
        }),
      ),
      jobRoute("told", { notify: `${receiver.url}/notices`, job_attempts: 1, job_order: "user" }),
    ],
  }),
  { secrets: { BOT_SECRET, WEBHOOK_SECRET: `${WEBHOOK_SECRET}, ${OLD_SECRET}` } },
);

describe("a bot's webhook", () => {
  async function botOf(tenant) {
    const sender = rig.sender(tenant, { "x-bot-secret": BOT_SECRET, ...JSON_TYPE });
    return {
      ...sender,
      manager: await rig.caller({ tenant, scope: "sluice:manage" }),
      deliver: (update, user) =>
        sender.post(
          `/${tenant}/`,
          JSON.stringify({ update_id: update, message: { from: { id: user } } }),
        ),
      updatesOf: (user) =>
        sender
          .calls()
          .filter((call) => call.headers["sluice-user"] === `${user}`)
          .map((call) => JSON.parse(call.text).update_id),
    };
  }
  const numbers = (count, from = 0) => Array.from({ length: count }, (_, index) => from + index);

  test("that is delivered three times runs once", async () => {
    const bot = await botOf("repeats");
    const answers = await Promise.all([bot.deliver(1, 7), bot.deliver(1, 7)]);
    const { id } = await bot.manager.ended(answers[0].body.id);
    answers.push(await bot.deliver(1, 7));
    await bot.manager.ended((await bot.deliver(2, 7)).body.id);

    expect(answers).toMatchObject(Array(3).fill({ status: 202, body: { id } }));
    expect(bot.updatesOf(7)).toEqual([1, 2]);
    expect(bot.calls()[0].headers).not.toHaveProperty("x-bot-secret");
  });

  test("brings each of two users' 20 messages in order, one at a time", async () => {
    const bot = await botOf("chatty");
    const busy = new Set();
    const overlaps = [];
    bot.usuallyReply(async (response, { headers: { "sluice-user": user }, text }) => {
      if (busy.has(user)) overlaps.push(text);
      busy.add(user);
      await sleep(10);
      busy.delete(user);
      response.end();
    });
    // The first call stays open until all are accepted, so that one user has a real backlog.
    bot.willReply(silence);
    async function chat(user) {
      for (const update of numbers(20, user)) {
        expect(outcome(await bot.deliver(update, user))).toBe("202");
      }
    }
    await Promise.all([chat(100), chat(200)]);
    await bot.call(21);
    expect(bot.calls()).toHaveLength(21);
    (await bot.call(1)).response.end();
    await bot.call(40);

    expect(bot.updatesOf(100)).toEqual(numbers(20, 100));
    expect(bot.updatesOf(200)).toEqual(numbers(20, 200));
    expect(overlaps).toEqual([]);
  });

  test("loses no message to a full backlog, if its sender retries on 429", async () => {
    const bot = await botOf("swamped");
    bot.willReply(silence);
    const refusals = [];
    async function deliverAll() {
      for (const update of numbers(12)) {
        let response;
        while ((response = await bot.deliver(update, 7)).status === 429) {
          refusals.push(outcome(response));
          await sleep(50);
        }
        expect(response.status).toBe(202);
      }
    }
    const delivered = deliverAll();
    await eventually(() => refusals[0]).toBe("429 too_many_jobs");
    (await bot.call(1)).response.end();
    await delivered;
    await bot.call(12);

    expect(bot.updatesOf(7)).toEqual(numbers(12));
  });
});

describe("a notice", () => {
  const noticesOf = (id) => receiver.calls.filter(({ text }) => JSON.parse(text).data.id === id);
  const verified = ({ text, headers }) => new Webhook(WEBHOOK_SECRET).verify(text, headers);

  test.for([
    { upstream: 200, status: "completed" },
    { upstream: 400, status: "failed" },
    { upstream: 500, status: "dead" },
  ])("of a $status job passes the official verifier", async ({ upstream, status }) => {
    const caller = await rig.caller({ sub: "Зоя" });
    caller.willReply(answer(upstream));
    const job = await caller.run("/told/");
    await eventually(() => noticesOf(job.id)).toHaveLength(1);

    const [notice] = noticesOf(job.id);
    expect(notice).toMatchObject({ method: "POST", url: "/notices", headers: JSON_TYPE });
    expect(verified(notice)).toEqual({
      type: `job.${status}`,
      timestamp: expect.any(String),
      data: { ...job, tenant: caller.tenant },
    });
    expect(() => verified({ ...notice, text: `${notice.text} ` })).toThrow(/signature/);
  });

  test("passes with either secret of a rotation, and with no other", async () => {
    const { id } = await (await rig.caller()).run("/told/");
    await eventually(() => noticesOf(id)).toHaveLength(1);
    const [notice] = noticesOf(id);
    const under = (secret) =>
      new Webhook(secret, { format: "raw" }).verify(notice.text, notice.headers);

    expect(under(OLD_SECRET)).toEqual(verified(notice));
    expect(() => under("another secret")).toThrow(/signature/);
  });

  test("is sent for jobs that never ran, too", async () => {
    const caller = await rig.caller({ sub: "ann" });
    caller.willReply(silence);
    const running = await caller.submit("/told/");
    const canceled = await caller.submit("/told/");
    const expired = await caller.submit("/told/", "late", { "sluice-deadline": "300ms" });
    await caller.cancel(canceled);

    const types = (id) => noticesOf(id).map((notice) => verified(notice).type);
    await eventually(() => [running, canceled, expired].map(types)).toEqual([
      [],
      ["job.canceled"],
      ["job.expired"],
    ]);
  });

  test("has a new id when a dead job is retried and ends again", async () => {
    const caller = await rig.caller();
    caller.willReply(answer(500));
    const { id } = await caller.run("/told/");
    await eventually(() => noticesOf(id)).toHaveLength(1);
    await caller.retry(id);
    await eventually(() => noticesOf(id)).toHaveLength(2);

    const [dead, completed] = noticesOf(id);
    expect(verified(completed).type).toBe("job.completed");
    expect(completed.headers["webhook-id"]).not.toBe(dead.headers["webhook-id"]);
  });

  test("that the receiver leaves unanswered holds back no job", async () => {
    const caller = await rig.caller({ sub: "ann" });
    receiver.script.push(silence);
    const { id } = await caller.run("/told/");
    await eventually(() => noticesOf(id)).toHaveLength(1);

    expect(await caller.run("/told/")).toMatchObject({ status: "completed" });
    expect(noticesOf(id)[0].response.destroyed).toBe(false);
  });
});
