import { expect, test, vi } from "vitest";
import { memoryBudget } from "../../../../src/lib/util/byte-budget.ts";
import { fakeCacheApi, openCachingGate } from "../../support/cache.ts";
import { QUEUED, refusedBy, SHED } from "../../support/gateway.ts";
import { parseWith } from "../../support/policy.ts";

const HIT = "Sluicegate; hit; ttl=60";
const ALICE = () => ({ tenant: "acme", user: "alice" });
const wait = (seconds) => vi.setSystemTime(Date.now() + seconds * 1000);

function open({ per = "tenant", route = "", ...options } = {}) {
  const cache = fakeCacheApi();
  const lines = `path = "/*"\ncache = { ttl = "1min", per = "${per}", stale = "1h" }\n${route}`;
  return Object.assign(openCachingGate([lines], { identify: ALICE, ...options }), { cache });
}

function answerWith(rig, headers, status = 200) {
  rig.respond = () =>
    new Response(status === 204 ? null : String(rig.sent.length), { status, headers });
}

/** A rig whose answer "1" lapsed ten seconds ago. */
async function openStale(options, headers) {
  const rig = open(options);
  answerWith(rig, headers);
  await rig.send();
  wait(70);
  rig.acquired.length = rig.settled.length = 0;
  return rig;
}

test("a hit is charged as a request, and takes no place, tokens or money", async () => {
  const rig = open({ main: QUEUED, route: "reserve = { tokens = 5, spend = 1 }" });
  expect(await rig.send()).toMatchObject({ text: "1", cache: "Sluicegate; fwd=uri-miss" });
  wait(20);
  const hit = { text: "1", cache: "Sluicegate; hit; ttl=40", headers: { age: "20" } };
  expect(await rig.send()).toMatchObject(hit);
  const [miss, charged] = rig.acquired;
  expect(miss).toMatchObject({ lane: "main/live", hold: {}, calls: [{ reserve: {} }] });
  expect([charged.lane, charged.hold, charged.calls[0].reserve]).toEqual([
    undefined,
    undefined,
    undefined,
  ]);
  expect([rig.slots, rig.settled[1]]).toEqual([1, { requests: undefined }]);
  wait(40);
  expect(await rig.send()).toMatchObject({ text: "2", cache: "Sluicegate; fwd=stale" });
});

test.each([
  [{ "cache-control": "No-Store" }, "no-store"],
  [{ "cache-control": 'max-age=9, no-cache="a, b"' }, "no-cache"],
  [{ "cache-control": "public, private" }, "private"],
  [{ "cache-control": "max-age=0, must-revalidate" }, "expired"],
  [{ "set-cookie": "a=b" }, "set-cookie"],
  [{ vary: "Accept, *" }, "vary"],
  [{ vary: "X-Request-Id" }, "vary"],
  [{ vary: "a:b" }, "vary"],
  [{ "content-type": "multipart/x-mixed-replace; boundary=x" }, "stream"],
  [{ link: "x".repeat(13_000) }, "too-large"],
])("an answer is not stored for its headers, case %#", async (headers, why) => {
  const rig = open();
  answerWith(rig, headers);
  expect((await rig.send()).cache).toBe(`Sluicegate; fwd=uri-miss; detail=${why}`);
  expect(rig.cache.entries.size).toBe(0);
});

test("a private answer is kept for its user", async () => {
  const rig = open({ per: "user" });
  answerWith(rig, { "cache-control": "private" });
  await rig.send();
  expect((await rig.send()).cache).toBe(HIT);
});

test.each([
  [204, {}, true],
  [404, {}, false],
  [404, { "cache-control": "max-age=60" }, true],
  ...[201, 206, 401, 403, 429, 500].map((it) => [it, { "cache-control": "max-age=60" }, false]),
])("status %i with %j: stored is %s", async (status, headers, isStored) => {
  const rig = open();
  answerWith(rig, headers, status);
  await rig.send();
  expect([(await rig.send()).status, rig.sent.length]).toEqual([status, isStored ? 1 : 2]);
});

test.each([
  [{ "cache-control": "max-age=10" }, 10],
  [{ "cache-control": "max-age=9999" }, 60],
  [{ "cache-control": 'x="no-store, a", max-age="30", s-maxage=20' }, 20],
  [{ "cache-control": "max-age=30", age: "25" }, 5],
  [{ date: "Mon, 01 Jan 2001 00:00:00 GMT", expires: "Mon, 01 Jan 2001 00:00:15 GMT" }, 15],
  [{ expires: "3600" }, 0],
  [{ "cache-control": "max-age=soon" }, 0],
])("%j is fresh for %i s", async (headers, seconds) => {
  const rig = open();
  answerWith(rig, headers);
  await rig.send();
  expect((await rig.send()).cache).toBe(
    seconds ? `Sluicegate; hit; ttl=${seconds}` : "Sluicegate; fwd=stale",
  );
});

test.each([
  [{ headers: { "cache-control": "no-cache" } }, "request", "2"],
  [{ headers: { "cache-control": "max-age=0" } }, "request", "2"],
  [{ headers: { "cache-control": "min-fresh=61" } }, "request", "2"],
  [{ headers: { "cache-control": "no-store" } }, "bypass", "1"],
  [{ headers: { range: "bytes=0-0" } }, "bypass", "1"],
  [{ headers: { "if-match": '"a"' } }, "bypass", "1"],
  [{ headers: { accept: "text/event-stream" } }, "bypass", "1"],
  [{ headers: { "x-forwarded-host": "other.example" } }, "uri-miss", "1"],
  [{ headers: { "x-auth-token": "the upstream's own" } }, "uri-miss", "1"],
  [{ method: "HEAD" }, "method", "1"],
  [{ method: "PUT" }, "method", "3"],
])(
  "%j goes to the upstream as fwd=%s, and the next GET is answered %s",
  async (init, why, next) => {
    const rig = open();
    await rig.send();
    expect((await rig.send("/", init)).cache).toBe(`Sluicegate; fwd=${why}`);
    expect((await rig.send()).text).toBe(next);
  },
);

test("variants are kept side by side, and a write drops them all", async () => {
  const rig = open();
  answerWith(rig, { vary: "Accept-Language" });
  const texts = [];
  for (const step of ["en", "uk", "en", "uk", "DELETE", "en", "uk"]) {
    const init = step === "DELETE" ? { method: step } : { headers: { "accept-language": step } };
    texts.push((await rig.send("/", init)).text);
  }
  expect(texts.join("")).toBe("1212345");
});

test.each([
  [{ "if-none-match": '"x", W/"a,b"' }, 304],
  [{ "if-none-match": "*" }, 304],
  [{ "if-modified-since": "Mon, 01 Jan 2001 00:00:00 GMT" }, 304],
  [{ "if-modified-since": "Sun, 31 Dec 2000 00:00:00 GMT" }, 200],
  [{ "if-none-match": '"x"', "if-modified-since": "Mon, 01 Jan 2001 00:00:00 GMT" }, 200],
])("a hit with %j is %i", async (headers, status) => {
  const rig = open();
  answerWith(rig, { etag: '"a,b"', "last-modified": "Mon, 01 Jan 2001 00:00:00 GMT" });
  await rig.send();
  expect(await rig.send("/", { headers })).toMatchObject({ status, cache: HIT });
});

test("nothing of one exchange is stored, the upstream's or that of middleware in front", async () => {
  const greet = (c, next) => (c.header("x-greeting", c.req.header("x-name")), next());
  const rig = open({ before: [greet] });
  const own = { "x-request-id": "u1", ratelimit: "r=1", "sluice-usage": "tokens=1" };
  answerWith(rig, {
    ...own,
    "x-greeting": "Ann",
    "x-kept": "\u00e9%",
    "cache-status": "Origin; hit",
  });
  await rig.send("/", { headers: { "x-name": "Ann" } });
  const { headers, cache } = await rig.send("/", { headers: { "x-name": "Bob" } });
  expect([cache, headers["x-greeting"], headers["x-kept"]]).toEqual([
    `Origin; hit, ${HIT}`,
    "Bob",
    "\u00e9%",
  ]);
  expect(Object.keys(headers).join()).not.toMatch(/ratelimit|sluice-/);
});

test("an answer of middleware behind the gate, or of a fallback, is not stored", async () => {
  const withheld = open({ after: [(c) => c.text("no")] });
  expect((await withheld.send()).cache).toContain("detail=middleware");
  const rig = open({ route: 'fallback = [{ upstream = "spare" }]' });
  rig.tickets.push(SHED);
  expect((await rig.send()).cache).toContain("detail=fallback");
  expect(rig.cache.entries.size).toBe(0);
});

test("a fallback's answer leaves the old one for when the fallback is shed too", async () => {
  const rig = open({ route: 'fallback = [{ upstream = "spare" }]' });
  await rig.send();
  vi.advanceTimersByTime(61_000);
  rig.tickets.push(SHED);
  expect((await rig.send()).text).toBe("2");
  rig.tickets.push(SHED, SHED);
  expect(await rig.send()).toMatchObject({ status: 200, text: "1" });
});

test("a change of policy starts an empty cache", async () => {
  await open().send();
  const route = (ttl) => [`path = "/*"\ncache = { ttl = "${ttl}", per = "tenant", stale = "1h" }`];
  const send = (ttl) => openCachingGate(route(ttl), { identify: ALICE }).send();
  expect((await send("1min")).cache).toBe(HIT);
  expect((await send("2min")).cache).toBe("Sluicegate; fwd=uri-miss");
});

test.each([
  ["breaks off", (it) => it.error(new Error("reset")), {}],
  ["is shorter than it said", (it) => it.close(), { "content-length": "20000" }],
  ["is small, and shorter than it said", (it) => it.close(), { "content-length": "9" }],
  ["grows past 1 MiB", (it) => (it.enqueue(new Uint8Array(2 ** 20)), it.close()), {}],
])("a body that %s is not stored, and its memory is freed", async (_, pull, headers) => {
  const rig = open();
  const usedBytes = memoryBudget.bytes;
  const start = (it) => it.enqueue(new Uint8Array(5));
  rig.respond = () => new Response(new ReadableStream({ start, pull }), { headers });
  await rig.send();
  expect([rig.cache.entries.size, memoryBudget.bytes]).toEqual([0, usedBytes]);
});

test("a tenant without spare memory gets its answer, and stores nothing", async () => {
  const rig = open();
  const share = memoryBudget.share("acme");
  share.resize(10 * 2 ** 20, Date.now());
  const { text } = await rig.send().finally(() => share.release());
  expect([text, rig.cache.entries.size]).toEqual(["1", 0]);
});

test.each([500, 503, 429])(
  "an old answer stands in for a %i, and is charged once",
  async (status) => {
    const rig = await openStale();
    answerWith(rig, {}, status);
    const cache = `Sluicegate; fwd=stale; fwd-status=${status}; detail=upstream-failed; ttl=-10`;
    expect(await rig.send()).toMatchObject({
      status: 200,
      text: "1",
      cache,
      headers: { age: "70" },
    });
    expect(rig.settled).toEqual([{ requests: undefined }]);
    wait(3590);
    expect((await rig.send()).status).toBe(status);
  },
);

test("an old answer stands in for a shed request, whose refund is charged again", async () => {
  const rig = await openStale({ main: QUEUED });
  rig.tickets.push(SHED);
  const cache = "Sluicegate; hit; detail=upstream-shed; ttl=-10";
  expect(await rig.send()).toMatchObject({ text: "1", cache });
  expect(rig.settled).toEqual([{ requests: 0 }, { requests: undefined }]);
});

test.each([
  ["its limit", [refusedBy("rate")], 429],
  ["its limit, which a cached shed had hidden", [SHED, refusedBy("rate")], 429],
  ["a suspension", [SHED, { kind: "denied", code: "suspended", message: "" }], 403],
])("a tenant that is refused by %s gets no old answer", async (_, grants, status) => {
  const rig = await openStale();
  rig.grants.push(...grants);
  expect(await rig.send()).toMatchObject({ status, cache: undefined });
});

test.each(["must-revalidate", "s-maxage=60", "stale-if-error=5"])(
  "an answer with %s does not stand in",
  async (directive) => {
    const rig = await openStale({}, { "cache-control": directive });
    answerWith(rig, {}, 500);
    expect((await rig.send()).status).toBe(500);
  },
);

test("an answer that the upstream has withdrawn does not come back in an outage", async () => {
  const rig = await openStale();
  for (const status of [403, 500]) {
    answerWith(rig, {}, status);
    expect((await rig.send()).status).toBe(status);
  }
});

test("a Cache API that throws or has lost part of a body is a miss", async () => {
  const rig = open();
  await rig.send();
  for (const entry of rig.cache.entries.values()) entry[0] = "";
  expect(await rig.send()).toMatchObject({ text: "2", cache: "Sluicegate; fwd=miss" });
  rig.cache.match = rig.cache.put = rig.cache.delete = () => Promise.reject(new Error("down"));
  expect(await rig.send()).toMatchObject({ text: "3", cache: "Sluicegate; fwd=miss" });
  expect((await rig.send("/", { method: "POST" })).text).toBe("4");
});

test("a Cache API that hangs is a miss after a second", async () => {
  const rig = open();
  vi.useRealTimers();
  vi.useFakeTimers();
  const asked = Promise.withResolvers();
  rig.cache.match = () => new Promise(() => asked.resolve());
  const sending = rig.send();
  await asked.promise;
  await vi.advanceTimersByTimeAsync(1000);
  expect(await sending).toMatchObject({ text: "1", cache: "Sluicegate; fwd=miss" });
});

test.each([
  ["cache = {}", /cache\.ttl/],
  ['cache = { ttl = "1min", per = "team" }', /cache\.per.*"tenant"/],
  ['cache = { ttl = "1min" }\nprotocol = "openai"', /cache.*needs protocol "http"/],
  ['cache = { ttl = "1min" }\njobs = "always"', /cache.*is never used/],
])("%s is an error in the policy", (lines, error) => {
  const { errors } = parseWith(`[[routes]]\nname = "c"\npath = "/c"\nupstream = "api"\n${lines}`);
  expect(errors).toEqual([expect.stringMatching(error)]);
});
