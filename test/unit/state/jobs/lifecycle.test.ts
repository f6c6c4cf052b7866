import { expect, test } from "vitest";
import { reportOfAnswer } from "../../../../src/gateway/jobs/run-report.ts";
import { conclude, LOSSES_MAX, start } from "../../../../src/state/jobs/lifecycle.ts";
import { UpstreamQueue } from "../../../../src/state/jobs/upstream-queue.ts";

const moment = { nowMs: 1000, retentionMs: 1 };
const running = (more) =>
  start(
    {
      run: 0,
      attempts: 0,
      failures: 0,
      losses: 0,
      attemptsMax: 5,
      backoffMs: 500,
      dueAtMs: 0,
      deadlineAtMs: 1e9,
      ...more,
    },
    0,
  );
const deferred = { kind: "deferred", error: { code: "rate_limited" }, waitMs: 500 };

test("only the first loss runs again at once, and the last is dead", () => {
  const afterLoss = (losses) => conclude(running({ losses }), { kind: "lost" }, moment, 0);
  expect([0, 1, 4].map((losses) => afterLoss(losses).dueAtMs)).toEqual([0, 1125, 2000]);
  expect([LOSSES_MAX - 2, LOSSES_MAX - 1].map((it) => afterLoss(it).status)).toEqual([
    "pending",
    "dead",
  ]);
});

test("a job that was replaced while it waited for admission does not come back", () => {
  expect(conclude(running(), deferred, moment, 0)).toMatchObject({
    status: "pending",
    attempts: 0,
  });
  expect(conclude(running({ isSuperseded: true }), deferred, moment, 0).status).toBe("canceled");
});

test("a 409 is tried again no sooner than its Retry-After", () => {
  const response = new Response(null, { status: 409, headers: { "retry-after": "60" } });
  const report = reportOfAnswer(response, { status: 409, bytes: 0 }, undefined, 0);
  expect(conclude(running(), report, moment, 0).dueAtMs).toBe(1000 + 60_000 + 250);
});

test("a lane that stays full tries one more runner ever less often", () => {
  const lane = new UpstreamQueue();
  const triesMs = [1000];
  while (triesMs.length < 8) {
    lane.noteDeferral(1, 0, triesMs.at(-1));
    triesMs.push(lane.opensAtMs(1));
  }
  expect(triesMs.slice(1).map((ms, index) => ms - triesMs[index])).toEqual([
    500, 1000, 2000, 4000, 8000, 10_000, 10_000,
  ]);
});
