import { describe, expect, test } from "vitest";
import {
  CONTROL_BALANCE_MAX,
  CONTROL_BURST,
  ControlAllowance,
} from "../../../../../src/core/limits/control-allowance.ts";
import {
  areAllExempt,
  controlCostOf,
  noteAdmitted,
  noteUnsent,
  withExemptions,
} from "../../../../../src/core/limits/control.ts";
import { MIB } from "../../../../../src/lib/util/units.ts";
import { limitCostsOf } from "../../../../../src/policy/limit-costs.ts";
import { CALL, CANCEL, describeMcp, rpc } from "../../../support/mcp.ts";
import { parseWith } from "../../../support/policy.ts";

const REPLY = { jsonrpc: "2.0", id: 1, result: {} };
const SESSION = { "mcp-session-id": "s" };
const callsOf = (...request) => describeMcp(...request).calls;

/** Sends cancellations until one is not exempt, and says how many were. */
function drain(allowance, nowMs = 0) {
  for (let count = 0; ; count++) {
    const calls = withExemptions(callsOf(CANCEL), allowance, nowMs);
    if (!areAllExempt(calls)) return count;
    noteAdmitted(calls, allowance);
  }
}

test.each([
  ["a cancellation", 1, CANCEL],
  ["a result", 1, REPLY],
  ["an error with a null id", 1, { jsonrpc: "2.0", id: null, error: {} }],
  ["an error without an id", 1, { jsonrpc: "2.0", error: {} }],
  ["tasks/cancel", 1, rpc("tasks/cancel")],
  ["server/discover", 1, rpc("server/discover")],
  ["a session's DELETE", 1, undefined, { method: "DELETE", headers: SESSION }],
  ["a batch", 2, [CANCEL, CALL, REPLY]],
  ["a DELETE without a session", 0, undefined, { method: "DELETE" }],
  ["a result without an id", 0, { jsonrpc: "2.0", result: {} }],
  ["a cancellation that expects an answer", 0, { ...CANCEL, id: 1 }],
  ["a cancellation by PUT", 0, CANCEL, { method: "PUT" }],
  ["tasks/get", 0, rpc("tasks/get")],
])("%s takes %i of the allowance", (_, cost, message, head) => {
  expect(controlCostOf(callsOf(message, head))).toBe(cost);
});

test("a large control message takes one for each MiB, and a whole burst if it hides its length", () => {
  const text = JSON.stringify({ ...REPLY, result: { image: "x".repeat(2 * MIB) } });
  const headers = { "content-length": String(text.length) };
  expect(controlCostOf(callsOf(text, { headers }))).toBe(3);
  expect(controlCostOf(callsOf(text))).toBe(CONTROL_BURST);
});

describe("the allowance", () => {
  test("refills by one a second up to its burst, and not while the clock steps back", () => {
    const allowance = new ControlAllowance();
    const drained = [0, 999, 3000, 1000, 3000, 1e9].map((nowMs) => drain(allowance, nowMs));
    expect(drained).toEqual([CONTROL_BURST, 0, 3, 0, 0, CONTROL_BURST]);
  });

  test("grows by two for each admitted call, up to a bound", () => {
    const allowance = new ControlAllowance();
    drain(allowance);
    noteAdmitted(callsOf([CALL, CALL, rpc("ping")]), allowance);
    expect(drain(allowance)).toBe(6);
    for (let call = 0; call < CONTROL_BALANCE_MAX; call++) noteAdmitted(callsOf(CALL), allowance);
    expect(drain(allowance)).toBe(CONTROL_BALANCE_MAX);
  });

  test("does not grow by control messages that the limits admitted, or by other protocols' calls", () => {
    const allowance = new ControlAllowance();
    drain(allowance);
    noteAdmitted([...callsOf([CANCEL, rpc("server/discover")]), { model: "m" }], allowance);
    expect(drain(allowance)).toBe(0);
  });

  test("gains nothing by calls that are refunded, even if it is spent while they wait", () => {
    const allowance = new ControlAllowance();
    drain(allowance);
    const rounds = [1, 2, 3].map(() => {
      noteAdmitted(callsOf(CALL), allowance);
      const passed = drain(allowance);
      noteUnsent(callsOf(CALL), allowance);
      return passed;
    });
    expect(rounds).toEqual([2, 0, 0]);
  });
});

describe("what a message asks of the limits", () => {
  const plan = parseWith(`
    rate = { requests = "9/s" }
    tasks = { requests = "9/s", when.rpc = "tasks/*" }
    cancels = { requests = "9/s", when.rpc = "tasks/cancel" }
    seats = { concurrent = 9 }
    streams = { streams = 9, per = "user" }`).policy.plan("free");
  const demandsFor = (calls) => limitCostsOf(plan, { calls, cost: 1, isStream: true, user: "ann" });
  const namesFor = (calls) => demandsFor(calls).map(({ limit }) => limit.name);
  const exempt = (message) => withExemptions(callsOf(message), new ControlAllowance(), 0);

  test("is nothing within the allowance, unless a limit spells out its method", () => {
    expect(namesFor(exempt(CANCEL))).toEqual([]);
    expect(namesFor(exempt(rpc("tasks/cancel")))).toEqual(["cancels"]);
  });

  test("is what a call asks, beyond the allowance", () => {
    expect(demandsFor(callsOf(CANCEL))).toEqual(demandsFor(callsOf(CALL)));
  });

  test("is a stream that calls cannot crowd out, for the answer to tasks/cancel", () => {
    const [cancel, call] = [rpc("tasks/cancel"), CALL].map((it) => demandsFor(callsOf(it)).at(-1));
    expect(cancel.limit.name).toBe("streams");
    expect(cancel.partition).not.toBe(call.partition);
  });

  test("is one rate, but slots of their own for calls, listeners and resumed streams", () => {
    const get = (headers) =>
      callsOf(undefined, { method: "GET", headers: { accept: "text/event-stream", ...headers } });
    const [call, listener, listen, resumed] = [
      callsOf(CALL),
      get(),
      callsOf(rpc("subscriptions/listen")),
      get({ "last-event-id": "4" }),
    ].map((calls) => demandsFor(calls).map(({ partition }) => partition));

    expect(listen).toEqual(listener);
    const distinct = call.map((_, at) => new Set([call[at], listener[at], resumed[at]]).size);
    expect(distinct).toEqual([1, 3, 3]);
  });

  test("is a `concurrent` slot to the end for work that hides behind a listener", () => {
    const listen = rpc("subscriptions/listen");
    expect(describeMcp(listen).stream).toBe("subscription");
    expect(describeMcp([listen, rpc("resources/read")]).stream).toBe("announced");
  });
});
