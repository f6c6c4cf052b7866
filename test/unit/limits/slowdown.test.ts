import fc from "fast-check";
import { expect, test } from "vitest";
import { SLOWDOWN_MS } from "../../../src/limits/ledger.ts";
import { demand, MINUTE_MS, openLedger, rateLimit } from "../support/ledger.ts";

function emptied(limit, factor) {
  const books = openLedger();
  books.decide([demand(limit, limit.rate.capacity)]);
  books.slow([demand(limit)], factor);
  return books;
}

test("a slowed bucket refills at its factor, and at its own rate once the signal lapses", () => {
  const limit = rateLimit("rate", 600, MINUTE_MS);
  const books = emptied(limit, 0.25);
  books.nowMs += SLOWDOWN_MS + 2000;
  expect(books.remaining(limit)).toBe(25 + 20);
});

test("the wait of a slowed bucket is true to the millisecond", () => {
  fc.assert(
    fc.property(
      fc.integer({ min: 2, max: 5000 }),
      fc.integer({ min: 100, max: 999 }),
      (amount, permille) => {
        const limit = rateLimit("rate", amount, 1000);
        const [{ waitMs }] = emptied(limit, permille / 1000).decide([demand(limit)]).violations;
        const admitsAfter = (ms) => {
          const books = emptied(limit, permille / 1000);
          books.nowMs += ms;
          return books.admits(demand(limit));
        };
        expect([admitsAfter(waitMs - 1), admitsAfter(waitMs)]).toEqual([false, true]);
      },
    ),
  );
});
