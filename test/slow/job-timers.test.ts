// What test/workers/jobs.test.ts and notifier.test.ts show on a moved clock, here by real alarms.
import { Webhook } from "standardwebhooks";
import { describe, expect, test } from "vitest";
import { epochMs, jobRoute, PATIENCE, useJobs, useReceiver } from "../support/jobs.ts";
import { answer, reset, silence } from "../support/pools.ts";
import { eventually } from "../support/wire.ts";

const EMPTY = { alarm: null, keys: [], tables: [] };
const WEBHOOK_SECRET = `whsec_${btoa("thirty-two bytes to sign notices")}`;

const receiver = await useReceiver();

const rig = useJobs(
  () => ({
    plans: { two: { limits: { backlog: { jobs: 2 }, slots: { concurrent: 1 } } } },
    routes: [
      jobRoute("work"),
      jobRoute("once", { job_attempts: 1, job_order: "user" }),
      jobRoute("told", { notify: receiver.url }),
    ],
  }),
  { secrets: { WEBHOOK_SECRET } },
);

describe("storage", () => {
  test("of finished jobs alone has no alarm before the first expiry", async () => {
    const caller = await rig.caller();
    const first = await caller.run("/work/");
    await caller.run("/work/");
    await expect
      .poll(async () => (await rig.gateway.storageOf("JOBS", caller.tenant)).alarm, PATIENCE)
      .toBeGreaterThanOrEqual(epochMs(first.expires_at));
  });
});

describe("an object that dies", () => {
  test.for([
    { fate: "restarts", end: "abortRunner" },
    { fate: "is never heard of again", end: "loseRunner" },
  ])("as a runner that $fate is replaced, while a slow one is left to work", async ({ end }) => {
    const [patient, caller] = [await rig.caller(), await rig.caller({ plan: "two" })];
    patient.willReply(silence);
    const slow = await patient.submit("/once/");
    const { response } = await patient.call();
    caller.willReply(silence);
    const id = await caller.submit("/once/");
    await caller.call();
    await rig.gateway[end](`${id}:1`);

    // The route allows one attempt, which the loss does not use up.
    expect(await caller.ended(id)).toMatchObject({ status: "completed", attempts: 2 });
    const [lost, again] = caller.calls();
    expect(again.headers["idempotency-key"]).toBe(lost.headers["idempotency-key"]);
    await eventually(() => rig.gateway.storageOf("RUNNER", `${id}:1`)).toEqual(EMPTY);
    await eventually(() => caller.remaining("slots")).toBe(1);

    response.end();
    expect(await patient.ended(slow)).toMatchObject({ status: "completed" });
    expect(patient.calls()).toHaveLength(1);
  });
});

describe("a notice", () => {
  const noticesOf = (id) => receiver.calls.filter(({ text }) => JSON.parse(text).data.id === id);
  const verified = ({ text, headers }) => new Webhook(WEBHOOK_SECRET).verify(text, headers);

  test("is sent again under one id until it is taken, and the job is not run again", async () => {
    const caller = await rig.caller();
    receiver.script.push(answer(500), reset);
    const { id } = await caller.run("/told/");
    await expect.poll(() => noticesOf(id), PATIENCE).toHaveLength(3);

    expect(noticesOf(id).map((notice) => verified(notice).type)).toEqual(
      Array(3).fill("job.completed"),
    );
    expect(new Set(noticesOf(id).map(({ headers }) => headers["webhook-id"])).size).toBe(1);
    expect(caller.calls()).toHaveLength(1);
  });
});
