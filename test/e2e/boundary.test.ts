import { gzipSync } from "node:zlib";
import Anthropic from "@anthropic-ai/sdk";
import { GoogleGenAI } from "@google/genai";
import OpenAI from "openai";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { ADMIN_TOKEN } from "../support/api.ts";
import { callerOn, callerWith } from "../support/caller.ts";
import { JWT, startGateway } from "../support/gateway.ts";
import { llmRoutes } from "../support/llm-rig.ts";
import { startUpstream } from "../support/upstream.ts";

const OPERATOR_KEY = "an-operators-key";
const CHAT = "/llm/openai/v1/chat/completions";
const GENERATE = "/llm/gemini/v1beta/models/small-1:generateContent";
const post = (headers, body = { model: "small-1", messages: [] }) => ({
  method: "POST",
  headers: { "content-type": "application/json", ...headers },
  body: JSON.stringify(body),
});

let gateway, upstream, reply;
const lastSeen = () => upstream.seen.at(-1);
const tokenOf = (caller) => caller.headers.authorization.slice("Bearer ".length);

/** `body` may be a function of the request's query. */
function answerWith(body, status = 200, headers = {}) {
  reply = ({ url }, response) => {
    const json = typeof body === "function" ? body(new URL(url, upstream.url).searchParams) : body;
    response
      .writeHead(status, {
        "content-type": "application/json",
        "content-encoding": "gzip",
        ...headers,
      })
      .end(gzipSync(JSON.stringify(json)));
  };
}

const logOf = ({ headers }) =>
  vi.waitUntil(() => gateway.logs().find((line) => line.request_id === headers["x-request-id"]));

beforeAll(async () => {
  upstream = await startUpstream((request, response) => reply(request, response));
  const { url } = upstream;
  gateway = await startGateway(
    {
      auth: { default_plan: "all", jwt: JWT },
      plans: { all: {}, small: { models: ["small-*", "ft:small-1:acme:*"] } },
      upstreams: {
        mock: { url, headers: { authorization: `Bearer ${OPERATOR_KEY}` } },
        origin: { url: `${url}/v2`, headers: { "x-origin-secret": "s" } },
      },
      routes: [
        ...llmRoutes("llm", { jobs: true, allow: "header:X-Portkey-Trace-Id" }),
        { name: "origin", path: "/origin/*", strip_prefix: true, upstream: "origin" },
        { name: "vendor", path: "/vendor/*", upstream: "mock" },
      ],
    },
    { secrets: { ADMIN_TOKEN } },
  );
});
afterAll(async () => {
  upstream.stop();
  await gateway?.stop();
});

describe("headers", () => {
  const ACCOUNT = Object.fromEntries(
    [
      "openai-organization",
      "anthropic-workspace-id",
      "x-goog-user-project",
      "x-portkey-config",
      "helicone-auth",
      "openai-not-yet-invented",
    ].map((name) => [name, "theirs"]),
  );

  test("that choose or reveal an account cross in neither direction", async () => {
    const needed = {
      "anthropic-beta": "b",
      "x-stainless-lang": "js",
      "x-portkey-trace-id": "s",
      baggage: "a=1",
    };
    answerWith({ id: 1 }, 200, { ...ACCOUNT, "set-cookie": "a=theirs", "x-portkey-trace-id": "t" });
    const caller = await callerOn(gateway);
    const sent = post({ ...ACCOUNT, ...needed, cookie: "a=theirs" });
    const { headers, body } = await caller.send(`${CHAT}?api-version=1&project=theirs`, sent);

    expect(lastSeen()).toMatchObject({
      url: "/v1/chat/completions?api-version=1",
      headers: needed,
    });
    expect(JSON.stringify([lastSeen().headers, headers])).not.toContain("theirs");
    expect([headers["x-portkey-trace-id"], body]).toEqual(["t", { id: 1 }]);
  });

  test("keep the provider's request id, which is logged", async () => {
    answerWith({}, 200, { "x-request-id": "req_1" });
    const answer = await (await callerOn(gateway)).send(CHAT, post());
    expect(answer.headers["sluice-upstream-request-id"]).toBe("req_1");
    expect(await logOf(answer)).toMatchObject({ upstream_request_id: "req_1" });
  });

  test("give each GET a cache key of its own", async () => {
    answerWith({});
    const sent = { headers: { forwarded: "for=_a" } };
    const { headers } = await (await callerOn(gateway)).send("/origin/export.csv", sent);
    expect(lastSeen().headers.forwarded).toBe(`for=_a, by=_${headers["x-request-id"]};proto=http`);
  });

  test("keep a redirect on the gateway", async () => {
    answerWith("moved", 307, { location: `${upstream.url}/v2/files/`, link: "</v2/b>; rel=next" });
    const caller = await callerOn(gateway);
    const { headers, body } = await caller.send("/origin/files", { redirect: "manual" });
    expect(headers.location).toBe(new URL("/origin/files/", gateway.url).href);
    expect([headers.link, body]).toEqual(["</origin/b>; rel=next", "moved"]);
  });
});

describe("an idempotency key", () => {
  async function keySent(caller, path, key) {
    answerWith({});
    await caller.send(path, post({ "idempotency-key": key }));
    return lastSeen().headers["idempotency-key"];
  }

  test.for([CHAT, "/vendor/charges"])("is its tenant's own at %s", async (path) => {
    const [caller, other] = [await callerOn(gateway), await callerOn(gateway)];
    const key = await keySent(caller, path, "order-1");
    expect(key).toMatch(/^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/);
    expect(await keySent(caller, path, '"order-1"')).toBe(`"${key}"`);
    expect(await keySent(caller, path, "order-2")).not.toBe(key);
    expect(await keySent(other, path, "order-1")).not.toBe(key);
  });

  test("reaches the operator's own origin as it is", async () => {
    expect(await keySent(await callerOn(gateway), "/origin/x", "order-1")).toBe("order-1");
  });
});

describe("a provider's error", () => {
  const REFUSED = { error: { message: "Bad key an-op***-key of acme", code: "invalid_api_key" } };
  const TOLD = {
    error: { message: expect.stringMatching(/^The provider/), code: "invalid_api_key" },
  };

  test("about the operator's key shows only its code", async () => {
    answerWith(REFUSED, 401);
    const answer = await (await callerOn(gateway)).send(CHAT, post());
    expect([answer.status, answer.body]).toEqual([401, TOLD]);
    expect(await logOf(answer)).toMatchObject({ reason: "invalid_api_key" });
  });

  test("shows no more in a job's result", async () => {
    answerWith(REFUSED, 401);
    const caller = await callerOn(gateway);
    const { headers } = await caller.send(CHAT, post({ prefer: "respond-async" }));
    const result = async () => (await caller.send(`${headers.location}/result`)).body;
    await expect.poll(result, { timeout: 10_000 }).toEqual(TOLD);
  });

  test("that is long arrives as its start, without the key", async () => {
    answerWith({ detail: `${OPERATOR_KEY} `.repeat(10_000) }, 422);
    const { status, body } = await (await callerOn(gateway)).send(CHAT, post());
    expect(status).toBe(422);
    expect(body.error.message).toMatch(/^\{"detail":"(\[redacted\] )+$/);
  });
});

describe("models", () => {
  const IDS = [
    "big-1",
    "big-2",
    "small-1",
    "big-3",
    "small-2",
    "small-3",
    "big-4",
    "big-5",
    "big-6",
  ];
  const SMALL = ["small-1", "small-2", "small-3"];
  const clientOptions = async (plan, protocol) => ({
    apiKey: tokenOf(await callerOn(gateway, plan)),
    baseURL: new URL(`/llm/${protocol}`, gateway.url).href,
    maxRetries: 0,
  });
  async function collect(pages, key) {
    const names = [];
    for await (const model of await pages) names.push(model[key]);
    return names;
  }

  test("of OpenAI are the plan's, with a fine-tune only if it is named", async () => {
    const tuned = { id: "ft:small-1:acme::1", owned_by: "acme-inc" };
    answerWith({ object: "list", data: [{ id: "big-1" }, { id: "small-1" }, tuned] });
    const all = new OpenAI(await clientOptions("all", "openai/v1"));
    const small = new OpenAI(await clientOptions("small", "openai/v1"));
    expect(await collect(all.models.list(), "id")).toEqual(["big-1", "small-1"]);
    expect((await small.models.list()).data).toEqual([
      { id: "small-1" },
      { ...tuned, owned_by: "system" },
    ]);

    answerWith(tuned);
    expect(await small.models.retrieve(tuned.id)).toEqual({ ...tuned, owned_by: "system" });
    await expect(all.models.retrieve(tuned.id)).rejects.toMatchObject({ status: 404 });
    await expect(small.models.retrieve("big-1")).rejects.toMatchObject({ status: 404 });
  });

  test("of Anthropic are paged in both directions", async () => {
    answerWith((query) => {
      const start = IDS.indexOf(query.get("after_id")) + 1;
      const data = IDS.slice(start, start + 2).map((id) => ({ id }));
      return {
        data,
        has_more: start + 2 < IDS.length,
        first_id: data[0].id,
        last_id: data.at(-1).id,
      };
    });
    const { models } = new Anthropic(await clientOptions("small", "anthropic"));
    expect(await models.list({ limit: 2 })).toMatchObject({ has_more: true, last_id: "small-2" });
    expect(await collect(models.list({ limit: 1 }), "id")).toEqual(SMALL);
    expect(await collect(models.list({ limit: 1, before_id: "small-3" }), "id")).toEqual([
      "small-2",
      "small-1",
    ]);
  });

  test("of Gemini come in pages of which none is empty", async () => {
    answerWith((query) => {
      const start = Number(query.get("pageToken"));
      const models = IDS.slice(start, start + 2).map((id) => ({ name: `models/${id}` }));
      return { models, nextPageToken: start + 2 < IDS.length ? String(start + 2) : undefined };
    });
    const { apiKey, baseURL } = await clientOptions("small", "gemini");
    const { models } = new GoogleGenAI({
      apiKey,
      vertexai: false,
      httpOptions: { baseUrl: baseURL },
    });
    expect(await collect(models.list({ config: { pageSize: 2 } }), "name")).toEqual(
      SMALL.map((id) => `models/${id}`),
    );
  });

  test("that cannot be read are not passed on", async () => {
    reply = (_, response) => response.end("big-1");
    expect(await (await callerOn(gateway, "small")).status("/llm/openai/v1/models")).toBe(502);
  });
});

describe("credentials", () => {
  const generate = (headers) => post(headers, { contents: [] });

  test.for(["key", "access_token"])("in Gemini's ?%s= count, and go no further", async (name) => {
    answerWith({});
    const token = tokenOf(await callerOn(gateway));
    const answer = await callerWith(gateway).send(
      `${GENERATE}?${name}=${token}&alt=json`,
      generate(),
    );
    expect([answer.status, lastSeen().url]).toEqual([
      200,
      "/v1beta/models/small-1:generateContent?alt=json",
    ]);
    expect(JSON.stringify(await logOf(answer))).not.toContain(token);
  });

  test("in the query are no part of a stored job", async () => {
    answerWith({});
    const { tenant, ...first } = await callerOn(gateway);
    const second = await callerOn(gateway, undefined, { tenant, jti: "another" });
    const init = generate({ prefer: "respond-async", "idempotency-key": "once" });
    const submit = (caller) => callerWith(gateway).send(`${GENERATE}?key=${tokenOf(caller)}`, init);
    // A key that was stored with another address would be refused.
    const { body } = await submit(first);
    expect(await submit(second)).toMatchObject({ status: 202, body: { id: body.id } });
    await expect
      .poll(async () => (await first.send(`/_sluice/v1/jobs/${body.id}`)).body.status, {
        timeout: 10_000,
      })
      .toBe("completed");
    expect(lastSeen().url).toBe("/v1beta/models/small-1:generateContent");
  });

  test("are not in an http route's ?key=", async () => {
    answerWith({});
    const caller = await callerOn(gateway);
    expect(await callerWith(gateway).status(`/origin/x?key=${tokenOf(caller)}`)).toBe(401);
    await caller.send("/origin/x?key=colour");
    expect(lastSeen().url).toBe("/v2/x?key=colour");
  });

  test.for([
    ["/origin/x", {}, "Bearer"],
    ["/origin/x", { authorization: "Bearer" }, "Bearer"],
    ["/origin/x", { authorization: "Bearer bad" }, 'Bearer error="invalid_token"'],
    ["/origin/x", { "x-api-key": "slk_bad" }, 'Bearer error="invalid_token"'],
    [`${GENERATE}?key=bad`, {}, 'Bearer error="invalid_token"'],
    ["/_sluice/admin/tenants", {}, "Bearer"],
    ["/_sluice/admin/tenants", { authorization: "Bearer bad" }, 'Bearer error="invalid_token"'],
  ])("at %s, %j is challenged with %s", async ([path, headers, challenge]) => {
    const answer = await callerWith(gateway, headers).send(path);
    expect([answer.status, answer.headers["www-authenticate"]]).toEqual([401, challenge]);
  });
});

test("the log line of a 400 says why", async () => {
  const answer = await (await callerOn(gateway)).send(CHAT, post({}, { messages: [] }));
  expect(await logOf(answer)).toMatchObject({ status: 400, reason: answer.body.error.message });
});
