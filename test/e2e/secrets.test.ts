import { afterAll, expect, test } from "vitest";
import { ADMIN_TOKEN, credentials, KEY_SECRET, useApi } from "../support/api.ts";
import { callerWith, toolCall } from "../support/caller.ts";
import { sse, SSE } from "../support/events.ts";
import { JWT_SECRET, token } from "../support/gateway.ts";
import { jobRoute, outcome, startRecorder } from "../support/jobs.ts";
import { PRICES } from "../support/llm-rig.ts";
import { scrape } from "../support/metrics.ts";
import { chat, reset, silence } from "../support/pools.ts";
import { APIS, JSON_TYPE, sendJson, startStream, streamOf } from "../support/provider.ts";
import { dial, eventually } from "../support/wire.ts";

// Short, since a parser's error quotes only a few characters of its input.
const MARK = "zq7x";
const marked = (what) => `${MARK}-${what}`;
const WEBHOOK_KEY = btoa("thirty-two bytes to sign notices");
const TENANT = "discreet";

const receiver = await startRecorder(reset);
afterAll(() => receiver.stop());

const rig = useApi((url) => {
  const headers = { authorization: "Bearer ${UPSTREAM_KEY}" };
  const route = (name, options) => ({ name, path: `/${name}/*`, upstream: "keyed", ...options });
  return {
    auth: {
      from: ["header:authorization", "query:key", "cookie:pass"],
      anonymous: "test",
      anonymous_key: ["cookie:visitor", "query:visitor"],
    },
    alerts: { webhook: `${receiver.url}/\${HOOK_PATH}` },
    plans: { single: { limits: { rate: { requests: "1/day", per: "session" } } } },
    upstreams: {
      keyed: { url: `${url}/\${UPSTREAM_PATH}`, headers, prices: PRICES, retries: 1 },
      hasty: { url, headers, timeout: "100ms" },
    },
    routes: [
      route("plain"),
      route("hasty", { upstream: "hasty" }),
      route("small", { max_body: "10B" }),
      route("mcp", { protocol: "mcp" }),
      route("chat", { protocol: "openai", strip_prefix: true }),
      route("facts", {
        public: true,
        facts: {
          user: ["cookie:who", "query:who"],
          session: ["cookie:sid", "query:sid", "header:x-sid", "body:/sid"],
        },
      }),
      route("bot", { auth: { header: "x-bot-secret", secret: "${BOT_SECRET}", tenant: TENANT } }),
      route("named", {
        facts: { tool: "query:tool", model: "cookie:model" },
        reserve: { tokens: 1 },
      }),
      route("keyed", { facts: { user: ["header:x-api-key", "body:/access_token"] } }),
      route("signed", {
        auth: { header: "x-word", secret: "${BOT_SECRET}", tenant: TENANT },
        facts: { user: "header:X-Word" },
      }),
      route("open", { facts: { user: "header:x-user" } }),
      jobRoute("work", {
        facts: { user: "query:who", team: "query:q", session: "cookie:theme" },
        job_attempts: 2,
        notify: `${receiver.url}/\${HOOK_PATH}`,
      }),
    ],
  };
});
Object.assign(rig.secrets, {
  UPSTREAM_KEY: marked("upstream-key"),
  UPSTREAM_PATH: marked("upstream-path"),
  BOT_SECRET: marked("bot-secret"),
  HOOK_PATH: marked("hook-path"),
  WEBHOOK_SECRET: `whsec_${WEBHOOK_KEY}`,
});

const TAIL = `${marked("path")}?q=${marked("query")}&${marked("name")}=1`;
const HEADERS = {
  cookie: `theme=${marked("cookie")}`,
  "x-note": marked("header"),
  "idempotency-key": marked("idempotency"),
  traceparent: marked("trace"),
  referer: `https://app.example/${TAIL}`,
};
const POST = { method: "POST", headers: HEADERS, body: marked("body") };
const says = (status) => (response) =>
  sendJson(response, { error: { message: marked("error"), code: marked("code") } }, { status });

const secrets = [MARK, ADMIN_TOKEN, KEY_SECRET, JWT_SECRET, WEBHOOK_KEY];
const signatureOf = (jwt) => jwt.split(".")[2];

/** Under `debug`, so that every request has its line and none is spared by sampling. */
async function watched(options = { id: TENANT }) {
  const tenant = await rig.tenant(options);
  await tenant.steer({ debug: true });
  const caller = await tenant.user(undefined);
  secrets.push(signatureOf(caller.headers.authorization));
  return { ...caller, account: tenant };
}

const linesOf = ({ headers }) =>
  rig.gateway.logs().filter((line) => line.request_id === headers["x-request-id"]);

/** Checks that each answer was logged, and then that no output holds a secret. */
async function expectDiscreet(...answers) {
  for (const answer of answers)
    await eventually(() => linesOf(answer).map(({ event }) => event)).toContain("request");
  const { text } = await scrape(rig.gateway);
  const leaks = (line) => secrets.some((it) => line.toLowerCase().includes(it.toLowerCase()));
  expect([...rig.gateway.output, ...text.split("\n")].filter(leaks)).toEqual([]);
}

test("no path, query, header or body shows, however the call ends", async () => {
  const caller = await watched();
  const garbled = (response) => response.socket.end(`${marked("not-http")}\r\n\r\n`);
  const answers = [];
  for (const reply of [says(200), says(400), says(500), reset, garbled]) {
    caller.usuallyReply(reply);
    answers.push(await caller.send(`/plain/${TAIL}`, POST));
  }
  caller.usuallyReply(silence);
  answers.push(await caller.send(`/hasty/${TAIL}`, POST));
  caller.usuallyReply(says(200));
  answers.push(await caller.send(`/small/${TAIL}`, { ...POST, body: POST.body.repeat(9) }));
  answers.push(await caller.send(`/${TAIL}`, POST));
  for (const header of ["sluice-deadline", "sluice-class"])
    answers.push(await caller.send("/plain/", { headers: { [header]: marked("option") } }));

  expect(answers.slice(0, 8).map(({ status }) => status)).toEqual([
    200, 400, 500, 502, 502, 504, 413, 404,
  ]);
  expect(caller.calls()[0]).toMatchObject({
    url: `/${marked("upstream-path")}/plain/${TAIL}`,
    headers: { authorization: `Bearer ${marked("upstream-key")}` },
    text: POST.body,
  });
  await expectDiscreet(...answers);
});

test("no credential shows, good or bad, wherever it is sent", async () => {
  const caller = await watched();
  caller.usuallyReply(says(200));
  const { made } = await caller.account.key();
  const good = [await token(TENANT), made.key];
  const bad = [await token(TENANT, { aud: marked("audience") }), `${made.key}x`, marked("token")];
  secrets.push(made.key.slice(-20), signatureOf(good[0]), signatureOf(bad[0]));

  const ways = (secret) => [
    () => callerWith(rig.gateway, credentials(secret)).send("/plain/"),
    () => callerWith(rig.gateway, { cookie: `pass=${secret}` }).send("/plain/"),
    () => callerWith(rig.gateway).send(`/plain/?key=${secret}`),
  ];
  const bot = (secret) => callerWith(rig.gateway, { "x-bot-secret": secret }).send("/bot/");
  const admitted = await Promise.all([
    ...good.flatMap(ways).map((send) => send()),
    bot(marked("bot-secret")),
  ]);
  expect(new Set(admitted.map(outcome))).toEqual(new Set(["200"]));
  await expectDiscreet(...admitted);

  const operator = () => callerWith(rig.gateway, credentials(MARK)).send("/_sluice/metrics");
  const wrong = [...bad.flatMap(ways), () => bot(MARK), operator];
  // Refusals without a tenant are sampled, so each is sent until it has a line.
  for (const send of wrong) {
    const refusals = [];
    await eventually(async () => {
      refusals.push(await send());
      return refusals.flatMap(linesOf);
    }).not.toEqual([]);
    expect(outcome(refusals[0])).toBe("401 unauthorized");
  }
  await expectDiscreet();
});

test("no prompt, argument or answer shows, whole or broken", async () => {
  const caller = await watched();
  const { path, ...init } = chat({ text: marked("prompt") });
  const { path: _, ...streamed } = chat({ text: marked("prompt"), stream: true });
  const reply = { text: marked("answer"), words: [marked("word")], usage: { input: 5, output: 5 } };
  caller.willReply(
    (response) => sendJson(response, APIS.chat.answer(reply)),
    (response) => startStream(response).end(streamOf(APIS.chat, reply)),
    (response) => startStream(response).end(`data: ${marked("chunk")}\n\n`),
    (response) => response.writeHead(200, JSON_TYPE).end(marked("not-json")),
    says(400),
    says(200),
  );
  const call = toolCall("echo", marked("id"));
  call.params.arguments = { word: marked("argument") };
  const post = async (target, options) => {
    const headers = { ...caller.headers, ...options.headers };
    return dial(rig.gateway.url, target, { ...options, headers }).finished();
  };

  const answers = [];
  for (const options of [init, streamed, streamed, init, init])
    answers.push(await post(`/chat${path}`, options));
  answers.push(
    await caller.rpc("/mcp/", call),
    await caller.rpc("/mcp/", marked("broken")),
    await post(`/chat${path}`, { ...init, body: marked("broken") }),
    await post(`/chat/v1/${TAIL}`, init),
    await caller.send("/_sluice/v1/explain", { ...POST, headers: JSON_TYPE }),
    await caller.send(`/_sluice/v1/jobs/${TAIL}`),
  );
  expect(answers.map(({ status }) => status)).toEqual([
    200, 200, 200, 200, 400, 200, 400, 400, 404, 400, 404,
  ]);
  await expectDiscreet(...answers);
});

test("no event or message shows, even of a stream that breaks", async () => {
  const caller = await watched();
  const { client, response } = await caller.stream(`/plain/${TAIL}`, SSE);
  const progress = sse("job.progress", { jobId: marked("job"), stage: marked("stage") });
  response.write(`${progress}event: job.progress\ndata: ${marked("broken")}\n\n`);
  await eventually(client.text).toContain(marked("broken"));
  response.destroy();

  const socket = await caller.socket(`/plain/${TAIL}`);
  socket.client.send(marked("message"));
  socket.upstream.close(4000, marked("reason"));
  await socket.closed;
  await eventually(rig.gateway.logs).toContainEqual(
    expect.objectContaining({ event: "request", channel: "websocket" }),
  );
  await expectDiscreet(await client.finished());
});

test("a session, a user or a visitor from a cookie or a query shows only as a digest", async () => {
  const caller = await watched({ plan: "single" });
  const [subject, sid, visitor] = ["who", "sid", "visitor"].map(
    (name) => `${name}=${marked(name)}`,
  );
  const answers = [
    await caller.send("/facts/", { headers: { cookie: `${subject}; ${sid}` } }),
    await caller.send(`/facts/?${subject}&${sid}`),
    await caller.send("/facts/", { headers: { "x-sid": marked("header") } }),
    await caller.rpc("/facts/", { sid: marked("body") }),
    await callerWith(rig.gateway, { cookie: visitor }).send("/facts/"),
    await callerWith(rig.gateway).send(`/facts/?${visitor}`),
  ];
  expect(answers.map(({ status }) => status)).toEqual([200, 429, 200, 200, 200, 200]);
  await expectDiscreet(...answers);

  const [first, second, third] = answers.map((it) => linesOf(it).at(-1));
  const digest = expect.stringMatching(/^#\S+$/);
  expect(first).toMatchObject({ user: digest, session: digest });
  expect(second).toMatchObject({ user: first.user, session: first.session });
  expect(third.session).not.toBe(first.session);
});

test("nothing of a job, its notice or its alert shows, nor the receiver's address", async () => {
  const caller = await watched();
  caller.willReply(says(500), reset);
  const accepted = await caller.send(`/work/${TAIL}&who=${marked("who")}`, POST);
  await caller.until(accepted.body.id, { status: "dead" });
  const posts = () => receiver.calls.filter(({ text }) => text.includes(accepted.body.id));
  const alerts = () => posts().filter(({ text }) => "text" in JSON.parse(text));
  await eventually(() => alerts().length > 0 && posts().length > alerts().length).toBe(true);

  expect(posts()[0].url).toBe(`/${marked("hook-path")}`);
  expect(alerts().filter(({ text }) => text.includes(MARK))).toEqual([]);
  await expectDiscreet(accepted);
});

test("a tool or a model that the policy reads from a query or a cookie does not show", async () => {
  const caller = await watched();
  const headers = { cookie: `model=${marked("model")}` };
  const reply = await caller.send(`/named/?tool=${marked("tool")}`, { headers });
  expect(reply.status).toBe(200);
  await expectDiscreet(reply);
});

test("a user that the policy reads from a credential does not show, and any other does", async () => {
  const caller = await watched();
  const answers = [
    await caller.send("/keyed/", { headers: { "x-api-key": marked("key") } }),
    await caller.rpc("/keyed/", { access_token: marked("token") }),
    await callerWith(rig.gateway, { "x-word": marked("bot-secret") }).send("/signed/"),
    await caller.send("/open/", { headers: { "x-user": "ann" } }),
  ];
  await expectDiscreet(...answers);
  expect(answers.map((it) => linesOf(it).at(-1).user)).toEqual([
    ...Array(3).fill(expect.stringMatching(/^#\S+$/)),
    "ann",
  ]);
});
