import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { Batcher, DELIVERY_MS_MAX, GRACE_MS } from "../../../src/runtime/batcher.ts";

const DELAY_MS = 1000;

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());
const pass = (ms) => vi.advanceTimersByTimeAsync(ms);

function open(deliver = async () => {}) {
  const sent = [];
  const work = [];
  const batcher = new Batcher({
    delayMs: DELAY_MS,
    batchItemsMax: 3,
    itemsMax: 5,
    merge: (sum, more) => sum + more,
    deliver(_, destination, items) {
      sent.push([destination, Object.fromEntries(items)]);
      return deliver();
    },
  });
  const add = (destination, key = "k") =>
    batcher.add({ destination, key, item: 1 }, {}, (it) => work.push(it));
  return { batcher, sent, work, add };
}

test("steady traffic makes one call per delay, and occupies one request for each", async () => {
  const { sent, work, add } = open();
  for (let count = 0; count < 300; count++) {
    add("a");
    await pass(10);
  }
  expect(sent).toEqual(Array.from({ length: 3 }, () => ["a", { k: 100 }]));
  expect([work.length, vi.getTimerCount()]).toEqual([3, 0]);
});

test("a batch at its bound goes at once", () => {
  const { sent, add } = open();
  for (const key of ["x", "y", "y"]) add("a", key);
  expect(sent).toEqual([]);
  add("a", "z");
  expect(sent).toEqual([["a", { x: 1, y: 2, z: 1 }]]);
});

test("at the bound of all batches, newcomers go at once until there is room", async () => {
  const { sent, add } = open();
  for (const destination of "abcdef") add(destination);
  expect(sent.map(([destination]) => destination)).toEqual(["e", "f"]);
  await pass(DELAY_MS);
  add("g");
  expect(sent.map(([destination]) => destination).join("")).toBe("efabcd");
});

test("a batch whose request died is sent by a later request, for any destination", async () => {
  const { sent, add } = open();
  add("a");
  vi.clearAllTimers();
  await pass(DELAY_MS + GRACE_MS);
  add("b");
  expect(sent).toEqual([]);
  await pass(1);
  add("b");
  expect(sent).toEqual([["a", { k: 1 }]]);
});

test("a flush sends only its destination, and nothing is sent twice", async () => {
  const { batcher, sent, add } = open();
  for (const destination of "abc") add(destination);
  await batcher.flush({}, "b");
  expect(sent).toEqual([["b", { k: 1 }]]);
  batcher.take("c");
  await batcher.flush({});
  await pass(DELAY_MS);
  expect(sent.map(([destination]) => destination)).toEqual(["b", "a"]);
});

test("a flush waits for a delivery that is under way to its destination, and for no other", async () => {
  let arrive;
  const { batcher, add } = open(() => new Promise((resolve) => (arrive = resolve)));
  add("a");
  await pass(DELAY_MS);
  await batcher.flush({}, "b");
  const done = vi.fn();
  void batcher.flush({}, "a").then(done);
  await pass(100);
  expect(done).not.toHaveBeenCalled();
  arrive();
  await pass(10);
  expect(done).toHaveBeenCalled();
});

test("a flush gives up on a delivery whose request died", async () => {
  const { batcher, add } = open(() => new Promise(() => {}));
  add("a");
  await pass(DELAY_MS);
  const done = vi.fn();
  void batcher.flush({}, "a").then(done);
  await pass(DELIVERY_MS_MAX + 10);
  expect(done).toHaveBeenCalled();
});
