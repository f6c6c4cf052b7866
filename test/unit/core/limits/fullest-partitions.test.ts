import { expect, test } from "vitest";
import { ALGORITHM_NAMES } from "../../../../src/core/limits/algorithms/counter.ts";
import { SURVEYED_ROWS_MAX } from "../../../../src/core/limits/fullest-partitions.ts";
import { limitCost, MINUTE_MS, openLimitChecker, rateLimit } from "../../support/ledger.ts";

/** A limit of 100 an hour, of which each of `users` has spent from 1 to 50. */
function crowded(users, rate = {}) {
  const rig = openLimitChecker();
  rig.store.count = () => 0;
  const limit = rateLimit("each", 100, 60 * MINUTE_MS, rate);
  const spend = (user, amount) => expect(rig.admits(limitCost(limit, amount, user))).toBe(true);
  for (let user = 0; user < users; user++)
    rig.admits(limitCost(limit, 1 + (user % 50), `u${user}`));
  const read = (has = () => true) => rig.limitChecker.fullest([{ limit, has }], rig.nowMs)[0];
  return { rig, limit, spend, read };
}

test.each(ALGORITHM_NAMES)("finds the fullest of a %s after a restart", (algorithm) => {
  const { rig, spend, read } = crowded(1500, { algorithm, delayMsMax: 60 * MINUTE_MS });
  spend("zed", 90);
  spend("ann", 70);
  rig.crash();
  expect(read().partitions.slice(0, 2)).toEqual(["zed", "ann"]);
});

test("reads 10,000 rows once, and then follows charges and resets without reading any", () => {
  const { rig, limit, spend, read } = crowded(10_000);
  expect(read().isPartial).toBe(false);
  spend("ann", 80);
  spend("bob", 90);
  expect(read().partitions.slice(0, 2)).toEqual(["bob", "ann"]);
  rig.limitChecker.reset(limit, "bob", rig.nowMs);
  expect(read().partitions[0]).toBe("ann");
  expect(rig.store.listed).toBe(10_000);
});

test("says that it is partial beyond one call's rows, and goes on in the next", () => {
  const { rig, spend, read } = crowded(SURVEYED_ROWS_MAX);
  spend("zed", 90);
  expect(read().isPartial).toBe(true);
  expect(rig.store.listed).toBe(SURVEYED_ROWS_MAX);
  const { partitions, isPartial } = read();
  expect([partitions[0], isPartial]).toEqual(["zed", false]);
});

test("misses no charge that was made while nobody read", () => {
  const { rig, spend, read } = crowded(3);
  read();
  rig.nowMs += 2 * MINUTE_MS;
  spend("ann", 80);
  expect(read().partitions[0]).toBe("ann");
});

test("leaves out what has refilled, was forgotten or is not the limit's", () => {
  const { rig, read } = crowded(3);
  expect(read((partition) => partition !== "u1").partitions).toEqual(["u2", "u0"]);
  rig.nowMs += 40_000;
  expect(read().partitions).toEqual(["u2", "u1"]);
  rig.forget("requests:each");
  expect(read().partitions).toEqual([]);
});
