import { expect, test } from "vitest";
import { attemptHeaders, cutsOffRunner } from "../../../src/state/jobs/attempt.ts";

test("an attempt carries the job's key, its length, and a deadline of a minute at most", () => {
  const job = { id: "a", origin: {}, bodyBytes: 3 };
  const head = { headers: [["idempotency-key", "the caller's"]] };
  expect(Object.fromEntries(attemptHeaders({ job, head, deadlineInMs: 1e6 }))).toEqual({
    "content-length": "3",
    "idempotency-key": '"a"',
    "sluice-deadline": "60000ms",
  });
});

test.each([
  ["running", { status: "canceled", losses: 0 }, true],
  ["running", { status: "pending", losses: 1 }, true],
  ["running", { status: "completed", losses: 0 }, false],
  ["pending", { status: "canceled", losses: 0 }, false],
])("a %s job that becomes %o has a runner to stop: %s", (status, after, isCutOff) => {
  expect(cutsOffRunner({ status, losses: 0 }, after)).toBe(isCutOff);
});
