import { describe, expect, onTestFinished, test, vi } from "vitest";
import { endingOf, expectBadRequest, HOSTILE_NAMES, KEY_SECRET, useApi } from "../support/api.ts";
import { callerWith, tally } from "../support/caller.ts";
import { sse } from "../support/events.ts";
import { epochMs, jobRoute, PATIENCE } from "../support/jobs.ts";
import { dial, eventually } from "../support/wire.ts";

const KEYS_MAX = 1000;
const DAY_MS = 86_400_000;
const UNKNOWN = "401 unauthorized";
const NEXT_SECRET = "another secret that signs keys 9876543210";

const rig = useApi(() => ({
  auth: { anonymous: "test" },
  plans: { small: { limits: { rate: { requests: "2/h" } } }, unlimited: {} },
  routes: [
    jobRoute("work"),
    { name: "lenient", path: "/lenient", upstream: "mock", on_error: "admit" },
    { name: "open", path: "/open", upstream: "mock", public: true },
    { name: "rest", path: "/*", upstream: "mock" },
  ],
}));

async function expectLockedOut(holder) {
  const callsBefore = rig.upstream.calls.length;
  for (const path of ["/", "/lenient", "/open", "/work/", "/_sluice/v1/limits"]) {
    expect(await holder.outcome(path), path).toBe(UNKNOWN);
  }
  expect(rig.upstream.calls).toHaveLength(callsBefore);
}

/** Restarts with another `KEY_SECRET`, or none, until the test ends. */
async function restartWith(secret) {
  onTestFinished(async () => {
    if (rig.secrets.KEY_SECRET === KEY_SECRET) return;
    rig.secrets.KEY_SECRET = KEY_SECRET;
    await rig.gateway.crashAndRestart();
  });
  if (secret === undefined) delete rig.secrets.KEY_SECRET;
  else rig.secrets.KEY_SECRET = secret;
  await rig.gateway.crashAndRestart();
}

describe("a new key", () => {
  test("is shown once, and listed without its secret", async () => {
    const tenant = await rig.tenant({ plan: "small" });
    const { made } = await tenant.key({ name: "ci", user: "ann", expires_in: "30day" });
    const { key, ...record } = made;
    expect(key).toMatch(/^slk_[!-~]+$/);
    expect(record).toMatchObject({
      name: "ci",
      user: "ann",
      manage: false,
      plan: "small",
      created_by: "user:boss",
    });
    expect(epochMs(made.expires_at) - epochMs(made.created_at)).toBeCloseTo(30 * DAY_MS, -4);
    expect(await tenant.manager.api.get("/keys")).toEqual({ keys: [record] });
  });

  test("is listed with its reference, and as expired once it is", async () => {
    const { manager, key } = await rig.tenant();
    const { made } = await key({ reference: "order-7", expires_in: "1h" });
    expect(made).not.toHaveProperty("expired");
    await manager.api.patch(`/keys/${made.id}`, { expires_at: "2001-01-01T00:00:00Z" });
    const { keys } = await manager.api.get("/keys");
    expect(keys).toMatchObject([{ reference: "order-7", expired: true }]);
  });

  test.for(["authorization", "x-api-key", "api-key", "x-goog-api-key"])(
    "in %s speaks for its tenant and user, and never reaches the upstream",
    async (header) => {
      const tenant = await rig.tenant();
      const { key } = (await tenant.key({ user: "ann" })).made;
      const value = header === "authorization" ? `Bearer ${key}` : key;
      expect(await callerWith(rig.gateway, { [header]: value }).status("/")).toBe(200);

      const { headers } = await tenant.manager.call();
      expect(headers).toMatchObject({ "sluice-tenant": tenant.id, "sluice-user": "ann" });
      expect(JSON.stringify(headers)).not.toContain(key);
    },
  );

  test("owns its user's jobs and no others", async () => {
    const tenant = await rig.tenant();
    const [ann, bob] = [await tenant.key({ user: "ann" }), await tenant.key({ user: "bob" })];
    const { id, status } = await ann.run("/work/");
    expect(status).toBe("completed");
    expect(await (await tenant.user("ann")).listed()).toEqual([id]);
    expect(await bob.api.outcome("GET", `/jobs/${id}`)).toBe("404 not_found");
  });

  test("owns its own jobs and idempotency keys if it has no user", async () => {
    const tenant = await rig.tenant();
    const [one, other, token] = [await tenant.key(), await tenant.key(), await tenant.user()];
    const submit = (caller) => caller.submit("/work/", "same", { "idempotency-key": "1" });
    const [shared, first, second] = [await submit(token), await submit(one), await submit(other)];
    expect(new Set([shared, first, second]).size).toBe(3);
    expect(await submit(one)).toBe(first);
    expect(await one.listed("limit=2")).toEqual([first, shared]);
    expect(await token.listed()).toEqual([shared]);
    expect(await tenant.manager.listed()).toEqual([second, first, shared]);
    const read = (caller) => caller.api.outcome("GET", `/jobs/${first}`);
    expect(await Promise.all([one, other, token].map(read))).toEqual([
      "200",
      "404 not_found",
      "404 not_found",
    ]);
  });

  test("leaves no part of its secret on disk, in the logs or in the audit log", async () => {
    const tenant = await rig.tenant();
    const holder = await tenant.key({ name: `name-of-${tenant.id}`, manage: true });
    await holder.status("/");
    await holder.run("/work/");
    await holder.api.put("/limits/cap", { concurrent: 5 });
    await rig.gateway.crashAndRestart();

    const { key, name } = holder.made;
    const written = JSON.stringify([rig.gateway.output, await holder.api.get("/audit")]);
    expect(rig.gateway.isOnDisk(name)).toBe(true);
    for (const secret of [key, key.slice(-16)]) {
      expect(rig.gateway.isOnDisk(secret)).toBe(false);
      expect(written).not.toContain(secret);
    }
    expect(await holder.status("/")).toBe(200);
  });
});

describe("a key grants no more than its maker had", () => {
  test("it manages only if it was made to", async () => {
    const tenant = await rig.tenant();
    const [plain, managing] = [await tenant.key(), await tenant.key({ manage: true })];
    expect(await plain.api.outcome("POST", "/keys", { manage: true })).toBe("403 forbidden");
    expect((await tenant.key({}, managing.api)).made.created_by).toBe(`key:${managing.made.id}`);
  });

  test("it has its maker's plan, and cannot name another", async () => {
    const tenant = await rig.tenant({ plan: "small" });
    const child = await tenant.key({}, (await tenant.key({ manage: true })).api);
    expect(await child.inTurn(3, "/")).toEqual([200, 200, 429]);
    expectBadRequest(await tenant.manager.api.send("POST", "/keys", { plan: "unlimited" }), "plan");
  });

  test.for([{}, { expires_in: "30day" }])("asked for %j, it ends with its maker", async (asked) => {
    const tenant = await rig.tenant();
    const maker = await tenant.key({ manage: true, expires_in: "1h" });
    expect((await tenant.key(asked, maker.api)).made.expires_at).toBe(maker.made.expires_at);
  });

  test.for([{ expires_in: "2h" }, { expires_at: null }])("%j cannot lengthen it", async (asked) => {
    const tenant = await rig.tenant();
    const holder = await tenant.key({ manage: true, expires_in: "1h" });
    await holder.api.send("PATCH", `/keys/${holder.made.id}`, asked);
    const { keys } = await holder.api.get("/keys");
    expect(keys).toMatchObject([{ expires_at: holder.made.expires_at }]);
  });
});

describe("a revoked key", () => {
  test("is 401 from the next request, and its replacement finds the budget spent", async () => {
    const tenant = await rig.tenant({ plan: "small" });
    const first = await tenant.key();
    expect(await first.inTurn(3, "/")).toEqual([200, 200, 429]);
    await tenant.manager.api.delete(`/keys/${first.made.id}`);
    const second = await tenant.key();

    expect(await second.outcome()).toBe("429 rate_limited");
    await expectLockedOut(first);
    expect(await second.outcome()).toBe("429 rate_limited");
  });

  test.for(["test", "unlimited"])("on the %s plan stays out after SIGKILL", async (plan) => {
    const tenant = await rig.tenant({ plan });
    const holder = await tenant.key({ manage: true });
    expect(await holder.status("/")).toBe(200);
    await holder.api.delete(`/keys/${holder.made.id}`);
    await expectLockedOut(holder);

    await rig.gateway.crashAndRestart();
    await expectLockedOut(holder);
    expect(await holder.api.outcome("POST", "/keys", {})).toBe(UNKNOWN);
    expect(await tenant.manager.api.get("/keys")).toEqual({ keys: [] });
  });

  test.for(["test", "unlimited"])(
    "on the %s plan loses its streams and no others",
    async (plan) => {
      const tenant = await rig.tenant({ plan });
      const [revoked, kept] = [await tenant.key(), await tenant.key()];
      const [stream, socket] = [await revoked.stream(), await revoked.socket()];
      const other = await kept.stream();
      await tenant.manager.api.delete(`/keys/${revoked.made.id}`);

      expect(await endingOf(stream)).toBe("revoked");
      expect(await socket.closed).toBe(1008);
      await eventually(() => rig.upstream.open.has(stream.response)).toBe(false);
      other.response.write(sse("log", 1));
      await eventually(other.client.text).toContain(sse("log", 1));
    },
  );

  test("loses a stream whose headers were still on their way", async () => {
    const tenant = await rig.tenant();
    const holder = await tenant.key();
    holder.willReply(() => {});
    const answer = holder.send("/");
    const { response } = await holder.call();
    await tenant.manager.api.delete(`/keys/${holder.made.id}`);
    response.writeHead(200, { "content-type": "text/event-stream" }).end(sse("log", "late"));
    expect(JSON.stringify((await answer).body)).toMatch(/revoked|unauthorized/);
    expect(JSON.stringify((await answer).body)).not.toContain('\\"late');
  });
});

test.for([
  ["was made with", (tenant) => tenant.key({ expires_in: "2s" })],
  [
    "was given later",
    async (tenant) => {
      const holder = await tenant.key({ expires_in: "1h" });
      const made = await tenant.manager.api.patch(`/keys/${holder.made.id}`, { expires_in: "2s" });
      return { ...holder, made };
    },
  ],
])("a key works until the expiry that it %s", async ([, make]) => {
  const holder = await make(await rig.tenant({ plan: "unlimited" }));
  await eventually(() => holder.outcome()).toBe(UNKNOWN);
  expect(Date.now()).toBeGreaterThanOrEqual(epochMs(holder.made.expires_at));
  await expectLockedOut(holder);
});

describe("a forged key", () => {
  const changeAt = (key, at) =>
    key.slice(0, at) + (key[at] === "A" ? "Q" : "A") + key.slice(at + 1);

  test("is 401 wherever it differs from a real one", async () => {
    const tenant = await rig.tenant();
    const { key } = (await tenant.key()).made;
    const forged = Array.from(key, (_, at) => changeAt(key, at));
    forged.push("slk_", "slk_.", "slk_%.%", key.slice(0, -1), `${key}A`, `${key}=`, `${key}.`);
    const outcomes = await Promise.all(forged.map((it) => tenant.holding(it).outcome("/lenient")));
    expect(tally(outcomes)).toEqual({ [UNKNOWN]: forged.length });
    await expectLockedOut(tenant.holding(changeAt(key, key.length - 5)));
  });

  // Every admission that asks this tenant's object is a 503, so a 401 shows that none asked.
  test('asks no object, while a real key that cannot be confirmed is 503 even under on_error = "admit"', async () => {
    const tenant = await rig.tenant({ id: "unreachable-keys" });
    const holder = await tenant.key();
    const { key } = holder.made;
    expect(await tenant.holding(changeAt(key, key.length - 5)).outcome("/lenient")).toBe(UNKNOWN);
    expect(await holder.outcome("/lenient")).toBe("503 limiter_unavailable");
    expect(holder.calls()).toEqual([]);
    expect(await tenant.manager.outcome("/lenient")).toBe("200");
  });
});

describe("KEY_SECRET", () => {
  test("rotates: the first signs, all verify, and a dropped one takes its keys along", async () => {
    const tenant = await rig.tenant();
    const older = await tenant.key();
    await restartWith(`${NEXT_SECRET},${KEY_SECRET}`);
    const newer = await tenant.key();
    expect([await older.status("/"), await newer.status("/")]).toEqual([200, 200]);

    await restartWith(NEXT_SECRET);
    expect(await newer.status("/")).toBe(200);
    await expectLockedOut(older);
  });

  test("when missing makes no key and accepts none, and JWTs still work", async () => {
    const tenant = await rig.tenant();
    const holder = await tenant.key();
    await restartWith(undefined);
    const { status, body } = await tenant.manager.api.send("POST", "/keys", {});
    expect([status, body.code]).toEqual([501, "not_configured"]);
    expect(body.detail).toContain("KEY_SECRET");
    await expectLockedOut(holder);
    expect(await tenant.manager.status("/")).toBe(200);
  });
});

describe("bad input", () => {
  test.for([
    [{ name: "n".repeat(257) }, "name"],
    [{ user: "u".repeat(257) }, "user"],
    [{ manage: "yes" }, "manage"],
    [{ expires_in: "soon" }, "expires_in"],
    [{ expires_in: "99999999999999day" }, "expires_in"],
    [{ expires_at: "tomorrow" }, "expires_at"],
    [{ expires_at: "2001-01-01T00:00:00Z" }, "expires_at"],
    [{ expires_at: "2999-01-01T00:00:00Z", expires_in: "1h" }, "expires_"],
    [{ tenant: "other" }, "tenant"],
  ])("%j is 400 about %j, and makes no key", async ([body, place]) => {
    const { api } = (await rig.tenant()).manager;
    expectBadRequest(await api.send("POST", "/keys", body), place);
    expect(await api.get("/keys")).toEqual({ keys: [] });
  });

  test.for([...HOSTILE_NAMES, "two\nlines", "я".repeat(256)])(
    "%j stays text as a name and as a user",
    async (text) => {
      const tenant = await rig.tenant();
      const holder = await tenant.key({ name: text, user: text });
      const { keys } = await tenant.manager.api.get("/keys");
      expect(keys).toMatchObject([{ name: text, user: text }]);
      expect(await holder.status("/")).toBe(200);
      expect(await holder.api.get("/limits")).toMatchObject({ user: text });
      const path = `/keys/${encodeURIComponent(text)}`;
      expect(await tenant.manager.api.outcome("DELETE", path)).toBe("404 not_found");
    },
  );

  test(`a tenant has at most ${KEYS_MAX} keys, listed by pages`, async () => {
    const { manager, operator } = await rig.tenant();
    // The routes' own rate limit may ask for a pause.
    const make = () => vi.waitFor(() => operator.post("/keys", {}), PATIENCE);
    const ids = [];
    while (ids.length < KEYS_MAX) {
      ids.push(...(await Promise.all(Array.from({ length: 20 }, make))).map(({ id }) => id));
    }
    await eventually(() => manager.api.outcome("POST", "/keys", {})).toBe("409 conflict");

    const pages = await vi.waitFor(() => manager.api.pages("/keys", "keys", 200), PATIENCE);
    expect(pages.map((page) => page.length)).toEqual([200, 200, 200, 200, 200]);
    expect(new Set(pages.flat().map(({ id }) => id))).toEqual(new Set(ids));
    await eventually(() => manager.api.outcome("DELETE", `/keys/${ids[0]}`)).toBe("204");
    await eventually(() => manager.api.outcome("POST", "/keys", {})).toBe("201");
  });
});

test("a key that is revoked while its request's body is on the way makes no key", async () => {
  const tenant = await rig.tenant();
  const maker = await tenant.key({ manage: true });
  const body = '{"manage":true}';
  const headers = { ...maker.headers, "content-length": body.length };
  const slow = dial(rig.gateway.directUrl, "/_sluice/v1/keys", {
    method: "POST",
    headers,
    body: null,
  });
  await maker.api.get("/limits");
  await tenant.manager.api.delete(`/keys/${maker.made.id}`);
  slow.request.end(body);
  expect((await slow.finished()).status).toBe(401);
});
