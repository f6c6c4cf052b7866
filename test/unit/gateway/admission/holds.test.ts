import { expect, test, vi } from "vitest";
import { objectLimiter } from "../../../../src/gateway/admission/object-limiter.ts";
import {
  answer as reply,
  CALLER,
  openGateway,
  post,
  refusedBy,
  silence,
} from "../../support/gateway.ts";

const LOST = new Error("Network connection lost.");
const ENDING = { cost: { tokens: 7, basis: "reported" } };
const FEEDBACK = { refillFactor: 1 };

/** The limiter that calls a tenant's object, whose `acquire` gives or throws `answer`. */
function openLimiter(answer) {
  const settleHold = vi.fn(async () => {});
  const acquire = () =>
    answer instanceof Error ? Promise.reject(answer) : Promise.resolve(answer);
  const get = vi.fn(() => ({ acquire, settleHold }));
  const env = { TENANT: { idFromName: String, get } };
  const { gateway, scope, background } = openGateway({}, { env });
  const descriptor = { ...CALLER, calls: [{}], hold: { id: "h" } };
  const limiter = objectLimiter(gateway.policy, gateway.telemetry);
  return {
    get,
    settleHold,
    scope,
    background,
    acquire: () => limiter.acquire({ kind: "call", descriptor }, scope),
  };
}

const granted = (settle, holdId) => ({
  kind: "admitted",
  readings: [],
  shadowed: [],
  holdId,
  permit: { settle },
});

test("the permit of a parked call is confirmed before its request goes on", async () => {
  const confirm = vi.fn(async () => true);
  const { acquire } = openLimiter({ ...granted(), mustConfirm: true, permit: { confirm } });
  expect((await acquire()).kind).toBe("granted");
  expect(confirm).toHaveBeenCalledOnce();
});

test.each([
  ["has lapsed", async () => false],
  ["cannot be confirmed", () => Promise.reject(LOST)],
])("a parked call whose permit %s fails, and gives up its hold", async (_, confirm) => {
  const dispose = vi.fn();
  const parked = { mustConfirm: true, permit: { confirm }, [Symbol.dispose]: dispose };
  const { acquire, settleHold } = openLimiter({ ...granted(undefined, "h"), ...parked });
  await expect(acquire()).rejects.toThrow(/too late|lost/);
  await vi.advanceTimersByTimeAsync(0);
  expect(dispose).toHaveBeenCalledOnce();
  expect(settleHold).toHaveBeenCalledExactlyOnceWith({ id: "h" });
});

test("a hold is settled through its permit, in one call", async () => {
  const settle = vi.fn(async () => {});
  const { acquire, settleHold } = openLimiter(granted(settle, "h"));
  await (await acquire()).settle({}, FEEDBACK, false, ENDING);
  expect(settle).toHaveBeenCalledExactlyOnceWith({}, FEEDBACK, { id: "h", ...ENDING });
  expect(settleHold).not.toHaveBeenCalled();
});

test.each([
  [0, 1],
  [3, 4],
  [100, 7],
])(
  "after a restart that fails %i calls, it is settled by id in %i tries, each on a new stub",
  async (failures, tries) => {
    const { acquire, settleHold, get, scope } = openLimiter(
      granted(() => Promise.reject(LOST), "h"),
    );
    for (let call = 0; call < failures; call++) settleHold.mockRejectedValueOnce(LOST);
    const told = (await acquire()).settle({}, FEEDBACK, true, ENDING);
    scope.finish("ok");
    await told;
    await vi.advanceTimersByTimeAsync(29_000);
    expect(settleHold.mock.calls).toEqual(
      Array.from({ length: tries }, () => [{ id: "h", ...ENDING }]),
    );
    expect(get).toHaveBeenCalledTimes(1 + tries);
  },
);

test("an object that gave no hold is only told through its permit", async () => {
  const { acquire, settleHold } = openLimiter(granted(() => Promise.reject(LOST), undefined));
  const grant = await acquire();
  await expect(grant.settle({ tokens: 7 }, FEEDBACK, true)).rejects.toBe(LOST);
  expect([grant.hold, settleHold.mock.calls]).toEqual([undefined, []]);
});

test("a hold whose grant was lost is ended without a charge", async () => {
  const { acquire, settleHold } = openLimiter(LOST);
  await expect(acquire()).rejects.toBe(LOST);
  expect(settleHold).toHaveBeenCalledExactlyOnceWith({ id: "h" });
});

test("a running call renews its hold every ten seconds, at its input and not its cap", async () => {
  const renew = vi.fn();
  const { start, calls } = openGateway(
    { route: 'protocol = "openai"', main: 'timeout = "1min"' },
    { grants: [{ hold: { renew } }], answers: [silence] },
  );
  const body = { model: "m", max_tokens: 5000, messages: [{ role: "user", content: "hi" }] };
  void start({ path: "/v1/chat/completions", ...post(body) });
  await vi.waitFor(() => expect(calls.send).toHaveLength(1));
  await vi.advanceTimersByTimeAsync(25_000);
  const { ifExpired } = calls.acquire[0].hold;
  expect(ifExpired).toMatchObject({ tokens: ifExpired.counts.input, basis: "estimated" });
  expect(renew.mock.calls).toEqual([[ifExpired], [ifExpired]]);
});

test("a request whose client leaves is kept until its hold has been granted, and can be ended", async () => {
  const grant = Promise.withResolvers();
  const { acquire, scope, background } = openLimiter(grant.promise);
  const acquiring = acquire();
  scope.abandon();
  expect(background).toHaveLength(1);
  expect(await Promise.race([background[0], Promise.resolve("kept")])).toBe("kept");
  grant.resolve(granted(undefined, "h"));
  await acquiring;
});

test.each([
  ["answers", { answers: [silence, reply(200)] }, 2],
  ["refuses the request", { answers: [silence, reply(400)] }, 2],
  ["is over a limit", { answers: [silence], grants: [{}, refusedBy("rate")] }, 1],
])("a model's time-out is charged though its fallback %s", async (_, script, settlements) => {
  const route = 'protocol = "openai"\nfallback = [{ upstream = "spare" }]';
  const { proxy, calls, scope } = openGateway({ route, main: 'timeout = "2s"' }, script);
  const body = { model: "m", messages: [{ role: "user", content: "hi" }] };
  await proxy({ path: "/v1/chat/completions", ...post(body) });
  scope.finish("ok");
  const charges = calls.settle.map(({ used }) => used.tokens);
  expect(charges).toHaveLength(settlements);
  expect(charges[0]).toBe(calls.acquire[0].demand.input + 200);
  expect(scope.notes.usage).toMatchObject({
    charged: { tokens: charges.reduce((sum, tokens) => sum + tokens) },
    basis: "estimated",
  });
});

test.each([
  ["the upstream's timeout", silence],
  ["a 504", reply(504)],
  ["a 524", reply(524)],
])("a model's call that ends in %s is charged, and never retried", async (_, ending) => {
  const { proxy, calls, scope } = openGateway(
    { route: 'protocol = "openai"', main: 'timeout = "2s"\nretries = 2' },
    { answers: [ending, reply(200)] },
  );
  const body = { model: "m", messages: [{ role: "user", content: "hi" }] };
  await proxy({ path: "/v1/chat/completions", ...post(body, { "idempotency-key": "k" }) });
  scope.finish("ok");
  expect(calls.send).toHaveLength(1);
  expect(calls.settle[0].used.tokens).toBeGreaterThanOrEqual(calls.acquire[0].demand.input);
});

test("on a route with `reserve`, a retry after a time-out pays for one attempt", async () => {
  const { proxy, calls, scope } = openGateway(
    { route: "reserve = { tokens = 50 }", main: 'timeout = "2s"\nretries = 1' },
    { answers: [silence, reply(200)] },
  );
  await proxy({});
  scope.finish("ok");
  expect([calls.send.length, calls.settle.map(({ used }) => used.tokens)]).toEqual([2, [50]]);
});
