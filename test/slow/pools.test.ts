import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import { charged } from "../support/llm-rig.ts";
import { useMembers } from "../support/members.ts";
import { answer } from "../support/pools.ts";
import { eventually } from "../support/wire.ts";

const { memberTest } = useMembers();

const RUN_MS = 4000;

/** Keeps `width` requests going, for `RUN_MS`. */
async function load(width, send) {
  const verdicts = [];
  const endMs = performance.now() + RUN_MS;
  async function loop() {
    while (performance.now() < endMs) {
      verdicts.push(await send());
      if (verdicts.at(-1) !== "200") await sleep(50);
    }
  }
  await Promise.all(Array.from({ length: width }, loop));
  return verdicts;
}

for (const [manner, classes] of Object.entries({ refusing: {}, queueing: { all: {} } })) {
  memberTest(
    `one tenant gets 95% of two ${manner} quotas, and no more than each`,
    { capacity: { requests: "6/s" }, classes, own: { capacity: { requests: "12/s" } } },
    async ({ first, second, caller }) => {
      const verdicts = await load(6, () => first.verdict(caller));
      const times = [...first.calls, ...second.calls].map(({ atMs }) => atMs);
      // A full bucket holds a second's worth.
      const seconds = 1 + (Math.max(...times) - Math.min(...times)) / 1000;
      expect(times.length).toBeGreaterThanOrEqual(0.95 * 18 * seconds);
      expect(first.calls.length).toBeLessThanOrEqual(6 * (seconds + 0.5));
      expect(second.calls.length).toBeLessThanOrEqual(12 * (seconds + 0.5));
      expect(verdicts.filter((it) => it === "200")).toHaveLength(times.length);
      await eventually(() => charged(caller)).toMatchObject({ requests: times.length });
    },
  );
}

for (const [manner, settings] of Object.entries({ with: { breaker: {} }, without: {} })) {
  memberTest(
    `no resendable request is lost when a member ${manner} a breaker dies`,
    settings,
    async ({ first, second, caller }) => {
      first.reply = second.reply = (response) => setTimeout(answer(200), 100, response);
      const dying = eventually(() => first.calls.length)
        .toBeGreaterThan(20)
        .then(first.stop);
      const verdicts = await load(8, () => first.verdict(caller, { method: "PUT", body: "x" }));
      await dying;
      expect(new Set(verdicts)).toEqual(new Set(["200"]));
      expect(second.calls.length).toBeGreaterThan(20);
      await eventually(() => charged(caller)).toMatchObject({ requests: verdicts.length });
    },
  );
}
