import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { WHOLE } from "../../../../src/core/limits/limit.ts";
import { storageBytesMax } from "../../../../src/core/limits/room.ts";
import { PAUSE_MS } from "../../../../src/core/limits/stored-counter.ts";
import {
  countLimit,
  limitCost,
  MINUTE_MS,
  openLimitChecker,
  rateLimit,
} from "../../support/ledger.ts";

describe("several limits", () => {
  test("are charged all together or not at all", () => {
    const limits = [
      rateLimit("bucket", 12, MINUTE_MS),
      rateLimit("sliding", 20, MINUTE_MS, { algorithm: "sliding-window" }),
      rateLimit("fixed", 7, MINUTE_MS, { algorithm: "fixed-window" }),
      countLimit("inflight", 9),
      countLimit("viewers", 4, "streams"),
    ];
    const request = fc.tuple(fc.shuffledSubarray(limits), fc.integer({ min: 1, max: 5 }));
    fc.assert(
      fc.property(fc.array(request, { maxLength: 30, size: "max" }), (requests) => {
        const limitChecker = openLimitChecker();
        const left = { bucket: 12, sliding: 20, fixed: 7, inflight: 9, viewers: 4 };
        for (const [asked, cost] of requests) {
          const short = asked.map(({ name }) => name).filter((name) => left[name] < cost);
          const { violations = [] } = limitChecker.decide(
            asked.map((limit) => limitCost(limit, cost)),
          );
          expect(violations.map(({ name }) => name).toSorted()).toEqual(short.toSorted());
          if (short.length === 0) for (const { name } of asked) left[name] -= cost;
          expect(limits.map((limit) => limitChecker.remaining(limit))).toEqual(Object.values(left));
        }
      }),
    );
  });

  test("name the longest wait first, and it is enough for all", () => {
    const limitCosts = [
      limitCost(rateLimit("fast", 1, 1000)),
      limitCost(rateLimit("slow", 1, MINUTE_MS)),
    ];
    const limitChecker = openLimitChecker();
    limitChecker.decide(limitCosts);
    expect(limitChecker.decide(limitCosts).violations).toMatchObject([
      { name: "slow", waitMs: MINUTE_MS },
      { name: "fast", waitMs: 1000 },
    ]);
    limitChecker.nowMs += MINUTE_MS;
    expect(limitChecker.admits(...limitCosts)).toBe(true);
  });

  test("in shadow mode report what they would refuse, run up no debt and delay nobody", () => {
    const trial = rateLimit("trial", 1, 1000, { shadow: true });
    const paced = rateLimit("paced", 1, 1000, {
      shadow: true,
      algorithm: "leaky-bucket",
      delayMsMax: 9000,
    });
    const limitChecker = openLimitChecker();
    const decide = () => limitChecker.decide([limitCost(trial), limitCost(paced)]);
    expect(decide()).toMatchObject({ kind: "admitted", shadowed: [] });
    expect(decide()).toMatchObject({ kind: "admitted", shadowed: ["trial"], delayMs: 0 });
    limitChecker.nowMs += 1000;
    expect(decide().shadowed).toEqual([]);
  });
});

describe("precharges", () => {
  const limit = rateLimit("rate", 1_000_000, 60 * MINUTE_MS, { algorithm: "fixed-window" });

  function send(limitChecker, count, gapMs) {
    for (let sent = 0; sent < count; sent++) {
      limitChecker.nowMs += gapMs;
      limitChecker.decide([limitCost(limit)]);
    }
  }

  test("steady traffic writes about a row a second, and a crash costs about a second of it", () => {
    const limitChecker = openLimitChecker();
    send(limitChecker, 5000, 1);
    const { writes } = limitChecker.store;
    send(limitChecker, 10_000, 1);
    expect(limitChecker.store.writes - writes).toBeLessThanOrEqual(12);
    limitChecker.crash();
    expect(limitChecker.remaining(limit)).toBeLessThanOrEqual(985_000);
    expect(limitChecker.remaining(limit)).toBeGreaterThanOrEqual(984_000);
  });

  test("a precharge that is lost at the end of a window costs the next window nothing", () => {
    const limitChecker = openLimitChecker();
    limitChecker.nowMs -= 101;
    send(limitChecker, 100, 1);
    limitChecker.crash();
    limitChecker.nowMs += 1;
    expect(limitChecker.remaining(limit)).toBe(1_000_000);
  });

  test("sparse traffic is stored exactly", () => {
    const limitChecker = openLimitChecker();
    send(limitChecker, 20, 1000);
    limitChecker.crash();
    expect(limitChecker.remaining(limit)).toBe(999_980);
  });

  test("a pause replaces the precharge with the exact figure, in one write", () => {
    const limitChecker = openLimitChecker();
    send(limitChecker, 500, 1);
    const { writes } = limitChecker.store;
    const writesAfter = (ms) => {
      limitChecker.nowMs += ms;
      limitChecker.endPausedPrecharges();
      return limitChecker.store.writes - writes;
    };
    expect([PAUSE_MS - 1, 1, PAUSE_MS].map(writesAfter)).toEqual([0, 1, 1]);
    limitChecker.crash();
    expect(limitChecker.remaining(limit)).toBe(999_500);
  });
});

describe("partitions", () => {
  const limit = rateLimit("rate", 2, MINUTE_MS);
  const ask = (limitChecker, user, cost = 1) => limitChecker.admits(limitCost(limit, cost, user));

  test("filling the table resets nobody, and newcomers then share one partition", () => {
    const limitChecker = openLimitChecker({ partitionsMax: 600 });
    const users = Array.from({ length: 600 }, (_, index) => `user-${index}`);
    expect(users.every((user) => ask(limitChecker, user, 2))).toBe(true);
    expect(["a", "b", "c"].map((user) => ask(limitChecker, user))).toEqual([true, true, false]);
    expect(users.some((user) => ask(limitChecker, user))).toBe(false);
    expect(limitChecker.store.rows.size).toBe(601);
  });

  test("a decision names the limit whose shared count it went by, or started from", () => {
    const limitChecker = openLimitChecker({ partitionsMax: 2 });
    const decide = (user, cost = 1) => limitChecker.decide([limitCost(limit, cost, user)]);
    expect([decide("a"), decide("b")].map((it) => it.overflowed)).toEqual([undefined, undefined]);
    expect(decide("c", 2)).toMatchObject({ kind: "admitted", overflowed: ["rate"] });
    expect(decide("d")).toMatchObject({ kind: "refused", overflowed: ["rate"] });
    limitChecker.nowMs += MINUTE_MS / 2;
    expect(decide("e")).toMatchObject({ kind: "admitted", overflowed: ["rate"] });
    expect(limitChecker.store.get("requests:rate", "e")).toBeDefined();
  });

  test("the count that newcomers shared in a table of 10,000 holds nobody back", () => {
    const limitChecker = openLimitChecker();
    ask(limitChecker, "*", 2);
    limitChecker.crash();
    expect([ask(limitChecker, "a", 2), ask(limitChecker, "b", 2)]).toEqual([true, true]);
  });

  test("full storage takes no new partition, and at last lets no stored one grow", () => {
    let hasRoom = (_isNew) => true;
    const limitChecker = openLimitChecker({ hasRoom: (_limit, isNew) => hasRoom(isNew) });
    const overflows = (user) => "overflowed" in limitChecker.decide([limitCost(limit, 1, user)]);
    ask(limitChecker, "a");
    hasRoom = (isNew) => !isNew;
    expect(["a", "b", WHOLE].map(overflows)).toEqual([false, true, false]);
    hasRoom = () => false;
    expect(["a", "b", WHOLE].map(overflows)).toEqual([true, true, false]);
  });

  test.each([
    ["acme", undefined, true, 6144],
    ["acme", "own/rate", true, 2048],
    ["anonymous:ip:203.0.113.7", undefined, true, 32],
    ["anonymous:shared", undefined, true, 6144],
    ["acme", "own/rate", false, 8192],
  ])("in the storage of %s, account %s, new: %s, has %i MiB", (tenant, account, isNew, mib) => {
    expect(storageBytesMax(tenant, { ...limit, account }, isNew)).toBe(mib * 1024 * 1024);
  });

  test("no crowd, sweep or crash gives a user more than the limit, or outgrows the table", () => {
    const step = fc.record({
      users: fc.uniqueArray(fc.constantFrom(..."abcdefg".split("")), { maxLength: 3 }),
      gapMs: fc.oneof(fc.nat(2000), fc.nat(40_000)),
      upset: fc.constantFrom("endPausedPrecharges", "sweep", "crash"),
    });
    const sliding = rateLimit("rate", 2, MINUTE_MS, { algorithm: "sliding-window" });
    fc.assert(
      fc.property(fc.array(step, { maxLength: 60, size: "max" }), (steps) => {
        const limitChecker = openLimitChecker({ partitionsMax: 3 });
        const granted = [];
        for (const { users, gapMs, upset } of steps) {
          limitChecker.nowMs += gapMs;
          limitChecker[upset]();
          if (!limitChecker.admits(...users.map((user) => limitCost(sliding, 1, user)))) continue;
          granted.push({ users, atMs: limitChecker.nowMs });
          const recent = granted.filter(({ atMs }) => limitChecker.nowMs - atMs < MINUTE_MS);
          for (const user of users) {
            expect(recent.filter((it) => it.users.includes(user)).length).toBeLessThanOrEqual(2);
          }
          expect(limitChecker.store.rows.size).toBeLessThanOrEqual(4);
        }
      }),
    );
  });

  test("a full table makes room from the partitions that are full again", () => {
    const limitChecker = openLimitChecker({ partitionsMax: 2 });
    ask(limitChecker, "light", 1);
    ask(limitChecker, "heavy", 2);
    limitChecker.nowMs += MINUTE_MS / 2;
    ask(limitChecker, "new");
    expect([...limitChecker.store.rows.keys()]).toEqual([
      "requests:rate heavy",
      "requests:rate new",
    ]);
  });

  test("one limit's full table leaves another's alone", () => {
    const limitChecker = openLimitChecker({ partitionsMax: 1 });
    for (const user of ["a", "b", "c"]) ask(limitChecker, user, 2);
    expect(limitChecker.admits(limitCost(rateLimit("other", 2, MINUTE_MS), 2, "c"))).toBe(true);
  });

  test("refused and merely read newcomers take no place in the table", () => {
    const limitChecker = openLimitChecker({ partitionsMax: 1 });
    expect(limitChecker.admits(limitCost(limit, 1, "a"), limitCost(countLimit("closed", 0)))).toBe(
      false,
    );
    expect(limitChecker.remaining(limit, "b")).toBe(2);
    ask(limitChecker, "c");
    expect([...limitChecker.store.rows.keys()]).toEqual(["requests:rate c"]);
  });
});

describe("slots", () => {
  const inflight = countLimit("inflight", 3);
  const viewers = countLimit("viewers", 3, "streams");

  test("a cost of all the slots may wait, and one more never can", () => {
    const limitChecker = openLimitChecker();
    limitChecker.decide([limitCost(inflight)]);
    expect(limitChecker.decide([limitCost(inflight, 3)]).violations[0].waitMs).toBe(1000);
    expect(limitChecker.decide([limitCost(inflight, 4)]).violations[0].waitMs).toBe(Infinity);
  });

  test("are freed by meter, and once however often they are released", () => {
    const limitChecker = openLimitChecker();
    const limitCosts = [limitCost(inflight), limitCost(viewers)];
    limitChecker.decide(limitCosts);
    const { holding: hold } = limitChecker.decide(limitCosts);
    const after = (meter) => {
      hold.release(meter);
      return [limitChecker.remaining(inflight), limitChecker.remaining(viewers)];
    };
    expect(after("streams")).toEqual([1, 2]);
    expect(after("streams")).toEqual([1, 2]);
    expect(after(undefined)).toEqual([2, 2]);
    expect(after(undefined)).toEqual([2, 2]);
  });

  test("the backstop frees each at its own deadline, and a late release frees nothing more", () => {
    const limitChecker = openLimitChecker();
    const { holding: hold } = limitChecker.decide([limitCost(inflight)], { lifetimeMs: 1000 });
    limitChecker.decide([limitCost(inflight)], { lifetimeMs: 5000 });
    const remainingAfter = (ms) => {
      limitChecker.nowMs += ms;
      return limitChecker.remaining(inflight);
    };
    expect([999, 1].map(remainingAfter)).toEqual([1, 2]);
    hold.release();
    expect([3999, 1].map(remainingAfter)).toEqual([2, 3]);
  });

  test("the backstop counts from the end of a leaky bucket's delay", () => {
    const paced = rateLimit("paced", 1, 1000, { algorithm: "leaky-bucket", delayMsMax: 1000 });
    const limitChecker = openLimitChecker();
    limitChecker.decide([limitCost(paced)]);
    limitChecker.decide([limitCost(paced), limitCost(inflight)], { lifetimeMs: 500 });
    limitChecker.nowMs += 1499;
    expect(limitChecker.remaining(inflight)).toBe(2);
  });
});

test("a look under another plan's rate refills nothing", () => {
  const durableLimits = openLimitChecker();
  const daily = rateLimit("rate", 100, 24 * 60 * MINUTE_MS);
  durableLimits.decide([limitCost(daily, 100)]);
  durableLimits.remaining(rateLimit("rate", 100, 1000));
  durableLimits.nowMs += 2000;
  expect(durableLimits.remaining(daily)).toBe(0);
});
