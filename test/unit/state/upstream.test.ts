import { expect, test } from "vitest";
import { UpstreamController } from "../../../src/state/upstream/controller.ts";
import { trafficClass } from "../support/scheduler.ts";
import { fakePlatform, fakeStore } from "./rig.ts";

const CAPACITY = { rates: [], slots: 1, isAdaptive: false, classes: [trafficClass("default")] };
const REQUEST = {
  tenant: "acme",
  weight: 1,
  className: "default",
  requests: 1,
  slots: 1,
  lifetimeMs: 60_000,
};

function openUpstream(store = fakeStore()) {
  const ports = Object.assign(fakePlatform(), {
    ownCapacity: () => undefined,
    wakeAt: (atMs) => (ports.wakeMs = atMs),
  });
  const controller = new UpstreamController(store, ports);
  const acquire = () => controller.acquire("api", REQUEST, CAPACITY);
  return { ports, controller, acquire };
}

test("a waiter is granted when the slot is freed, and the timer then stops", async () => {
  const { acquire, ports } = openUpstream();
  const [first, second] = [acquire(), acquire()];
  expect(first.verdict.kind).toBe("granted");
  first.ticket[Symbol.dispose]();
  expect((await second.decided()).kind).toBe("granted");
  expect(ports.wakeMs).toBeUndefined();
});

test("a waiter is shed when the object wakes at the time that it was asked to", async () => {
  const { acquire, ports, controller } = openUpstream();
  const [, waiter] = [acquire(), acquire()];
  ports.nowMs = ports.wakeMs;
  controller.tick();
  expect(await waiter.decided()).toMatchObject({ kind: "shed", code: "queue_timeout" });
});

test("a waiter that leaves is answered, so that no call stays pending", async () => {
  const { acquire } = openUpstream();
  const [, waiter] = [acquire(), acquire()];
  waiter.ticket[Symbol.dispose]();
  expect((await waiter.decided()).kind).toBe("shed");
});

test("an override outlasts a restart, and is audited once however often it is made", () => {
  const store = fakeStore();
  const override = () =>
    openUpstream(store).controller.override("api", { capacity: { concurrent: 2 } }, CAPACITY);
  expect([override(), override()]).toMatchObject([{ limit: 2 }, { limit: 2 }]);
  expect(store.audited()).toMatchObject([{ action: "upstream.update", target: "api" }]);
});

test("an upstream that no policy gives a capacity is an error that names it", () => {
  expect(() => openUpstream().controller.inspect("api")).toThrow("upstream api no capacity");
});
