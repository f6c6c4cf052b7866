import { expect, test } from "vitest";
import { checkPromise, PROMISES } from "../../tools/chaos/checks/index.ts";
import { ISOLATES } from "../../tools/chaos/policy.ts";
import { runChaos } from "../../tools/chaos/run.ts";

// Its length is in calls and faults, so a busy machine takes longer and judges no less.
test(
  "a short run of mixed traffic and faults breaks no promise",
  { timeout: 300_000 },
  async () => {
    const record = await runChaos({
      seed: 1,
      requests: 3000,
      faults: 6,
      trafficMsMax: Infinity,
      isSoak: false,
      onOutput: () => {},
      onRest: () => {},
    });

    expect(new Set(record.faults.map(({ kind }) => kind))).toEqual(
      new Set(["SIGKILL", "abort", "refused writes", "lost writes", "changed policy"]),
    );
    expect(new Set(record.calls.map(({ isolate }) => isolate))).toEqual(new Set(ISOLATES));
    expect(record.calls.some(({ socket }) => socket?.receivedMessages)).toBe(true);
    expect(record.calls.some(({ stall }) => stall)).toBe(true);
    expect(record.calls.some(({ route, status }) => route === "held" && status === 401)).toBe(true);
    expect(record.calls.some(({ code }) => code === "budget_held")).toBe(true);
    for (const promise of PROMISES) {
      const { breaches, tallies } = checkPromise(promise, record);
      expect.soft(breaches, promise).toEqual([]);
      expect.soft(tallies.size, promise).toBeGreaterThan(0);
    }
  },
);
