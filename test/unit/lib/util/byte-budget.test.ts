import { beforeEach, expect, test } from "vitest";
import { ByteBudget, SHARE_LIFETIME_MS } from "../../../../src/lib/util/byte-budget.ts";

let budget;
beforeEach(() => {
  budget = new ByteBudget(100);
});
const take = (tenant, bytes, nowMs = 0) => budget.share(tenant).resize(bytes, nowMs);

test("one tenant gets half, over all its shares", () => {
  expect([take("a", 30), take("a", 21), take("a", 20), take("a", 1)]).toEqual([
    true,
    false,
    true,
    false,
  ]);
  expect(budget.bytes).toBe(50);
});

test("all tenants together get the budget and no byte more", () => {
  take("a", 50);
  take("b", 49);
  expect([take("c", 2), take("c", 1), take("d", 1)]).toEqual([false, true, false]);
});

test("optional growth stops at its part of the budget, and shrinking always works", () => {
  const share = budget.share("a");
  expect([share.resize(26, 0, 0.5), share.resize(25, 0, 0.5)]).toEqual([false, true]);
  expect([share.resize(50, 0), share.resize(40, 0, 0.5)]).toEqual([true, true]);
  expect(budget.bytes).toBe(40);
});

test("a share is given back once", () => {
  take("a", 10);
  const share = budget.share("a");
  share.resize(20, 0);
  share.release();
  share.release();
  expect(budget.bytes).toBe(10);
});

test("an abandoned share expires, and a renewed one stays", () => {
  const renewed = budget.share("a");
  renewed.resize(20, 0);
  take("a", 30);
  renewed.resize(20, 1);
  expect(take("a", 30, SHARE_LIFETIME_MS - 1)).toBe(false);
  expect(take("a", 30, SHARE_LIFETIME_MS)).toBe(true);
  expect(budget.bytes).toBe(50);
});

test("a reset drops one tenant's shares, and a live one comes back", () => {
  const live = budget.share("a");
  live.resize(10, 0);
  take("a", 30);
  take("b", 5);
  budget.reset("a");
  expect(budget.bytes).toBe(5);
  live.resize(10, 0);
  expect(budget.bytes).toBe(15);
});

test("spare room ends at a quarter of a tenant's half, and no one tenant ends it for the others", () => {
  const hasSpareRoom = (tenant) => budget.share(tenant).hasSpareRoom();
  take("a", 50);
  take("b", 12);
  expect([hasSpareRoom("a"), hasSpareRoom("b")]).toEqual([false, true]);
  take("b", 1);
  expect([hasSpareRoom("b"), hasSpareRoom("c")]).toEqual([false, true]);
  take("c", 12);
  expect(hasSpareRoom("d")).toBe(false);
});

test("evictable shares make room as it is needed: the tenant's own first, and then the oldest", () => {
  const evicted = [];
  for (const name of ["b1", "b2", "a1", "c1"]) {
    const share = budget.share(name[0]);
    share.resize(25, 0);
    share.setEvictable(() => evicted.push(name));
  }
  expect([take("a", 25), evicted.join()]).toEqual([true, "a1"]);
  expect([take("a", 26), evicted.join()]).toEqual([false, "a1"]);
  expect([take("a", 25), evicted.join()]).toEqual([true, "a1,b1"]);
  expect(budget.bytes).toBe(100);
});
