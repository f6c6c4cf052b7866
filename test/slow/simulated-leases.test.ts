import { beforeAll, expect, test } from "vitest";
import { SABOTAGES } from "../../tools/chaos/sabotage.ts";
import { bundleShipped } from "../../tools/simulation/leases/shipped.ts";
import { missesOf, rateCase, SLOT_CASE } from "../../tools/simulation/leases/table.ts";
import { runTrial } from "../../tools/simulation/leases/trial.ts";

// These are short runs of the rows that `npm run simulate` prints, with every kind of fault.
const ALGORITHMS = ["token-bucket", "sliding-window", "fixed-window"];

let shipped;
let prepaying;
beforeAll(async () => {
  [shipped, prepaying] = await Promise.all([bundleShipped(), bundleShipped([SABOTAGES.prepay])]);
});

const play = (deploy, row, isolates, durationMs, seed = 1) =>
  runTrial(deploy, { ...row.trialOn(isolates), durationMs }, seed);

test.each(ALGORITHMS.flatMap((algorithm) => [1, 10].map((isolates) => [algorithm, isolates])))(
  "waves never pass a %s on %i isolates, and a caller who waits as told is admitted",
  async (algorithm, isolates) => {
    const verdict = await play(shipped, rateCase(algorithm, "waves"), isolates, 10_000);
    expect(verdict).toMatchObject({ overshoot: 0, shortWaits: 0 });
    expect(verdict.leasedShare).toBeGreaterThan(0.5);
  },
);

test.each(ALGORITHMS)("the oracle catches leases that prepay a %s", async (algorithm) => {
  // A block must outlive a lull for the fault to show, and not every short run has that.
  let overshoot = 0;
  for (let seed = 1; seed <= 5 && overshoot === 0; seed++)
    ({ overshoot } = await play(prepaying, rateCase(algorithm, "waves"), 10, 6000, seed));
  expect(overshoot).toBeGreaterThan(0);
});

test("waves never have more requests in flight than there are slots", async () => {
  const { overshoot, leasedShare } = await play(shipped, SLOT_CASE, 10, 6000);
  expect(overshoot).toBe(0);
  expect(leasedShare).toBeGreaterThan(0.05);
});

test("a leaky bucket gives no leases, and is not passed", async () => {
  const verdict = await play(shipped, rateCase("leaky-bucket", 2), 10, 2000);
  expect(verdict).toMatchObject({ overshoot: 0, leasedShare: 0 });
});

test("a bucket at twice its limit uses its allowance, and is rationed", async () => {
  const row = rateCase("token-bucket", 2);
  const verdict = await play(shipped, row, 10, 20_000);
  expect(missesOf(row, verdict)).toEqual([]);
  expect(verdict.callsPerRequest).toBeLessThanOrEqual(0.1);
});

test("a tenant under a sliding window is not refused for what 100 isolates hold", async () => {
  const row = rateCase("sliding-window", 0.9);
  expect(missesOf(row, await play(shipped, row, 100, 6000))).toEqual([]);
});

test("100 isolates share a bucket without passing it", async () => {
  const verdict = await play(shipped, rateCase("token-bucket", 2), 100, 3000);
  expect(verdict.overshoot).toBe(0);
  expect(verdict.leasedShare).toBeGreaterThan(0.5);
});
