import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { SocketSender } from "../../../../src/core/streams/socket-sender.ts";
import { ByteBudget } from "../../../../src/lib/util/byte-budget.ts";
import { KIB, MIB } from "../../../../src/lib/util/units.ts";

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

/** A socket whose reader takes nothing until the test lowers `bufferedAmount`. */
function open({ bufferBytes = MIB, budget = new ByteBudget(72 * MIB) } = {}) {
  const socket = {
    bufferedAmount: 0,
    send: (message) => (socket.bufferedAmount += Buffer.byteLength(message)),
  };
  const failures = new Set();
  const limits = { bufferBytes, messageBytesMax: MIB };
  const sender = new SocketSender(socket, limits, budget.share("a"), (it) => failures.add(it));
  const send = (bytes) => sender.send(new ArrayBuffer(bytes));
  return { socket, sender, send, budget, failures: () => [...failures] };
}

test("a message may have max_message bytes, and text counts as UTF-8", () => {
  const { sender, send, failures } = open();
  const text = "é".repeat(MIB / 2);
  expect([send(MIB), sender.send(text), failures()]).toEqual([true, true, []]);
  expect([send(MIB + 1), sender.send(`${text}!`)]).toEqual([false, false]);
  expect(failures()).toEqual(["event_too_large"]);
});

test("a slow reader may be behind by the buffer and one message, and not a byte more", () => {
  const { send, failures } = open({ bufferBytes: KIB });
  for (const bytes of [MIB, KIB]) send(bytes);
  vi.advanceTimersByTime(60_000);
  expect(failures()).toEqual([]);
  send(1);
  vi.advanceTimersByTime(1500);
  expect(failures()).toEqual(["stalled"]);
});

test.each([
  [999, []],
  [1000, ["stalled"]],
])("a burst that is still unread after %i ms ends in %j", (ms, expected) => {
  const { socket, send, failures } = open();
  expect(Array.from({ length: 5 }, () => send(MIB))).not.toContain(false);
  vi.advanceTimersByTime(ms);
  send(1);
  socket.bufferedAmount = 0;
  vi.advanceTimersByTime(60_000);
  expect(failures()).toEqual(expected);
});

test("a burst ends with its tenant's spare room", () => {
  const { send, budget, failures } = open();
  while (send(MIB));
  expect([budget.bytes, failures()]).toEqual([9 * MIB, ["stalled"]]);
});

test("a tenant's queues together stop at its half of the budget", () => {
  const budget = new ByteBudget(8 * MIB);
  const sockets = Array.from({ length: 5 }, () => open({ budget }));
  expect(sockets.map(({ send }) => send(MIB))).toEqual([true, true, true, true, false]);
  expect(sockets[4].failures()).toEqual(["overloaded"]);
});

test("a queue stays counted after the close, until it is read", () => {
  const { socket, sender, send, budget } = open();
  send(MIB);
  sender.close();
  vi.advanceTimersByTime(120_000);
  expect(budget.share("a").resize(36 * MIB, Date.now())).toBe(false);
  socket.bufferedAmount = 0;
  vi.advanceTimersByTime(500);
  expect([budget.bytes, vi.getTimerCount()]).toEqual([0, 0]);
});
