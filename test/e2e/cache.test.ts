import { randomBytes, randomUUID } from "node:crypto";
import { gunzipSync, gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { ADMIN_TOKEN, credentials, KEY_SECRET, MANAGER } from "../support/api.ts";
import { useRig } from "../support/rig.ts";
import { eventually } from "../support/wire.ts";

const cache = { ttl: "1h", per: "tenant", stale: "1h" };
const rig = useRig(
  (url) => ({
    plans: {
      test: { limits: { rate: { requests: "1000/total" }, use: { tokens: "1000/total" } } },
    },
    upstreams: { single: { url, capacity: { concurrent: 1, adaptive: false } } },
    routes: [
      { name: "single", path: "/single/*", upstream: "single", cache, reserve: { tokens: 10 } },
      { name: "any", path: "/*", upstream: "mock", cache, cors: { origins: ["*"] } },
    ],
  }),
  { secrets: { ADMIN_TOKEN, KEY_SECRET } },
);

/** Has the upstream answer a request, and gives what the caller got. */
async function exchange(caller, path, answer, init) {
  const { client, response } = await caller.call(path, init);
  answer(response);
  return client.finished();
}

/** Repeats an exchange until the cache answers it, as an answer is stored after it has been sent. */
async function untilCached(caller, path, answer, init = {}) {
  let last;
  await eventually(async () => {
    const { headers, arrival } = caller.expectCall();
    void arrival.then(({ response }) => answer(response));
    last = await caller.send(path, { headers: { ...headers, ...init.headers } });
    return last.headers["cache-status"];
  }).toMatch(/; hit|upstream-failed/);
  return last;
}

test("a hit costs a request and no tokens, and passes an upstream that is full", async () => {
  const caller = await rig.caller();
  await untilCached(caller, "/single/a", (it) => it.end("first"));
  const busy = await (await rig.caller()).call("/single/busy");
  const before = await caller.remaining();
  const hit = await caller.send("/single/a");
  expect(hit).toMatchObject({ status: 200, text: "first", headers: { age: expect.any(String) } });
  expect(hit.headers.ratelimit).toContain(`r=${before.rate - 1}`);
  const after = await caller.remaining();
  expect(after.rate).toBe(before.rate - 1);
  expect(hit.headers.ratelimit).not.toContain("use");
  expect((await caller.send("/single/other")).status).toBe(503);
  busy.response.end();
  await busy.client.finished();
});

test("an old answer stands in for an upstream that fails or is shed, at one request each", async () => {
  const caller = await rig.caller();
  const fail = (it) => it.writeHead(500).end();
  await exchange(caller, "/single/b", (it) =>
    it.setHeader("cache-control", "max-age=0").end("old"),
  );
  expect((await untilCached(caller, "/single/b", fail)).text).toBe("old");

  const before = await caller.remaining();
  const unreached = await exchange(caller, "/single/b", (it) => it.writeHead(522).end());
  expect(unreached.headers["cache-status"]).toMatch(
    /^Sluicegate; fwd=stale; detail=upstream-failed; ttl=-/,
  );
  const other = await rig.caller();
  let busy;
  await eventually(
    async () => (busy = await other.call("/single/busy").catch(() => {})),
  ).toBeDefined();
  for (let count = 0; count < 2; count++) {
    const shed = await caller.send("/single/b");
    expect([shed.text, shed.headers["cache-status"]]).toEqual([
      "old",
      expect.stringContaining("upstream-shed"),
    ]);
  }
  expect((await caller.remaining()).rate).toBe(before.rate - 3);
  busy.response.end();
  await busy.client.finished();
});

test("a revoked key and a suspended tenant get no hit", async () => {
  const boss = await rig.caller(MANAGER);
  const json = (method, body, headers) => ({
    method,
    body: JSON.stringify(body),
    headers: { "content-type": "application/json", ...headers },
  });
  const { id, key } = JSON.parse(
    (await boss.send("/_sluice/v1/keys", json("POST", { name: "k" }))).text,
  );
  await untilCached(boss, "/a", (it) => it.end("secret"));
  const withKey = () => boss.send("/a", { headers: credentials(key) });
  expect((await withKey()).text).toBe("secret");
  await boss.send(`/_sluice/v1/keys/${id}`, { method: "DELETE" });
  expect((await withKey()).status).toBe(401);
  const suspension = json("PATCH", { suspended: true }, credentials(ADMIN_TOKEN));
  await boss.send(`/_sluice/admin/tenants/${boss.tenant}`, suspension);
  expect((await boss.send("/a")).status).toBe(403);
});

test("a large or compressed body comes back whole, in a coding that its caller accepts", async () => {
  const caller = await rig.caller();
  const large = randomBytes(2 ** 20);
  const hit = await untilCached(caller, "/large", (it) => it.end(large));
  expect(hit.bytes.equals(large)).toBe(true);

  const zip = (it) => it.setHeader("content-encoding", "gzip").end(gzipSync("text"));
  const headers = { "accept-encoding": "gzip", origin: "https://app.example" };
  const zipped = await untilCached(caller, "/zip", zip, { headers });
  expect(gunzipSync(zipped.bytes).toString()).toBe("text");
  expect(zipped.headers["access-control-expose-headers"]).toMatch(/age.*cache-status/);
  const plain = await exchange(caller, "/zip", (it) => it.end("text"));
  expect([plain.text, plain.headers["cache-status"]]).toEqual([
    "text",
    "Sluicegate; fwd=vary-miss",
  ]);
});

test.each([
  ["a chunked body that breaks off", (it) => it.write("part", () => it.destroy())],
  ["a short body", (it) => it.setHeader("content-length", 9).write("part", () => it.destroy())],
  [
    "half of a gzip body",
    (it) => it.setHeader("content-encoding", "gzip").end(gzipSync(randomUUID()).subarray(0, 30)),
  ],
  ["a stream", (it) => it.setHeader("content-type", "text/event-stream").end("data: 1\n\n")],
])("%s is not stored", async (_, answer) => {
  const caller = await rig.caller();
  await exchange(caller, "/broken", answer).catch(() => {});
  // By the time that a later answer is stored, this one would have been.
  await untilCached(caller, "/later", (it) => it.end());
  const { text, headers } = await caller.send("/broken");
  expect([text, headers["cache-status"]]).toEqual(["ok", "Sluicegate; fwd=uri-miss"]);
});
