import { expect, test } from "vitest";
import { sentenceOf } from "../../../src/console/audit/sentence.ts";

const END = "2030-01-31T12:00:00.000Z";
const KEY = { name: "ci", team: "red" };
const UPSTREAM = { paused: false, capacity: { concurrent: 4 }, breaker: "open" };

// prettier-ignore
test.each([
  ["limit.set", { jobs: 3 }, { spend: "5/30day", per: "user", when: { tool: ["a", "b"] }, mode: "shadow" }, "set the own limit x to 5 spend/30day, per user, tool a or b, shadow. It was 3 jobs"],
  ["limit.delete", { requests: "5/s", burst: 2 }, undefined, "removed the own limit x. It was 5 requests/s, burst 2"],
  ["limit.reset", { remaining: 0 }, { remaining: 5 }, "reset the limit x"],
  ["limit.reset", { user: "ann", source: "own", remaining: 0 }, { remaining: 5 }, "reset the own limit x for user ann, from 0 left to 5"],
  ["limit.reset", { team: null, remaining: 1 }, { remaining: 5 }, "reset the limit x for calls with no team, from 1 left to 5"],
  ["override.set", undefined, { streams: 9, expires_at: END }, "overrode the limit x with 9 streams, until 2030-01-31 12:00 UTC"],
  ["override.set", undefined, false, "dropped the limit x"],
  ["override.delete", false, undefined, "restored the limit x"],
  ["override.delete", { streams: 9 }, undefined, "cleared the override of x. It was 9 streams"],
  ["top_up.set", undefined, 20, "added 20 to the balance x. Its top-ups come to 20"],
  ["top_up.set", 0.3, 0.1, "took 0.2 from the balance x. Its top-ups come to 0.1"],
  ["key.create", undefined, { ...KEY, manage: true }, "made the key ci (x), in team red, as a manager"],
  ["key.expire", KEY, { ...KEY, expires_at: END }, "set the key ci (x) to expire at 2030-01-31 12:00 UTC"],
  ["key.team", KEY, { name: "ci" }, "moved the key ci (x) out of team red"],
  ["key.revoke", KEY, undefined, "revoked the key ci (x)"],
  ["key.revoke", KEY, { live_descendants: ["y"] }, "revoked the key ci (x). Keys that came of it were left working: y"],
  ["key.revoke", undefined, { revoked_descendants: ["y", "z"] }, "revoked the key x. Keys that came of it were revoked too: y, z"],
  ["job.cancel", "running", "canceled", "canceled the running job x"],
  ["job.retry", "dead", "queued", "retried the dead job x"],
  ["job.purge", "completed", "completed", "deleted the completed job x"],
  ["tenant.plan", "free", "pro", "assigned the plan pro, in place of free"],
  ["tenant.plan", "pro", undefined, "cleared the assignment of the plan pro"],
  ["tenant.suspended", true, false, "resumed the tenant"],
  ["tenant.debug", END, undefined, "turned debug logging off"],
  ["tenant.unchanged", undefined, undefined, "sent a change that left everything as it was"],
  ["stream.close", { route: "feed", user: "ann" }, undefined, "closed the stream x of user ann on route feed"],
  ["upstream.update", UPSTREAM, { ...UPSTREAM, paused: true }, "paused the upstream x"],
  ["upstream.update", UPSTREAM, { ...UPSTREAM, breaker: "closed" }, "closed the breaker at the upstream x"],
  ["upstream.update", UPSTREAM, { ...UPSTREAM, capacity: { concurrent: 4, requests: "5/s" } }, "changed the requests capacity from unlimited to 5/s at the upstream x"],
  ["later.kind", 1, 2, "did later.kind"],
])("%s from %j to %j", (action, before, after, words) => {
  const entry = { actor: "operator", action, target: "x", before, after };
  expect(sentenceOf(entry)).toBe(`The operator ${words}.`);
});

test.each([
  ["billing", "Billing"],
  ["token", "A manager"],
  ["key:k1", "Key k1"],
  ["user:key:operator", "User key:operator"],
])("the actor %s is %s", (actor, who) => {
  const entry = { actor, action: "tenant.suspended", after: true };
  expect(sentenceOf(entry)).toBe(`${who} suspended the tenant.`);
});
