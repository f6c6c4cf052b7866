import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { callerOn, callerWith } from "../support/caller.ts";
import { JWT, startGateway } from "../support/gateway.ts";
import { startStatefulProvider } from "../support/stateful-provider.ts";

let gateway;
let main;
let spare;

beforeAll(async () => {
  [main, spare] = [await startStatefulProvider(), await startStatefulProvider()];
  const route = (name, more) => ({
    name,
    path: `/${name}/*`,
    strip_prefix: true,
    upstream: "main",
    protocol: "openai",
    ...more,
  });
  const breaker = { failures: 1000 };
  gateway = await startGateway({
    auth: { default_plan: "free", anonymous: "free", jwt: JWT },
    // The budget is smaller than a context, so a call on stored state must run alone.
    plans: {
      free: { limits: { rate: { requests: "1000/total" }, budget: { tokens: "100k/day" } } },
    },
    upstreams: { main: { url: main.url, breaker }, spare: { url: spare.url, breaker } },
    routes: [
      route("openai"),
      route("anthropic", { protocol: "anthropic" }),
      route("either", { fallback: [{ upstream: "spare" }] }),
      route("shared", { provider_state: true }),
      route("public", { public: true }),
      route("lenient", { on_error: "admit" }),
    ],
  });
});

afterEach(() => {
  for (const provider of [main, spare])
    Object.assign(provider, { isDown: false, lingers: false, echoes: false });
});

afterAll(async () => {
  main.stop();
  spare.stop();
  await gateway?.stop();
});

const post = (body) => ({
  method: "POST",
  headers: { "content-type": "application/json" },
  body: JSON.stringify({ model: "m", ...body }),
});
const ask = (caller, body, route = "openai") =>
  caller.send(`/${route}/v1/responses`, post({ input: "Hi", ...body }));
const goOn = (caller, { body }, route) => ask(caller, { previous_response_id: body.id }, route);
const codeOf = ({ status, body }) => body.error?.code ?? status;

/** Reads an answer as far as `pattern`, and leaves it open. */
async function readUntil(response, pattern) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let text = "";
  while (!pattern.test(text)) text += (await reader.read()).value ?? expect.fail(text);
  return text;
}

test("a response and its items are their tenant's, and stay so through a restart", async () => {
  const [owner, other] = [await callerOn(gateway), await callerOn(gateway)];
  const first = await ask(owner);
  const input = first.body.output.map(({ id }) => ({ type: "item_reference", id }));
  await gateway.abortTenant(owner.tenant);
  expect([await goOn(owner, first), await ask(owner, { input })].map(codeOf)).toEqual([200, 200]);

  const asked = main.bodies.length;
  const theirs = await goOn(other, first);
  const nobodys = await goOn(other, { body: { id: "resp_0" } });
  expect(codeOf(theirs)).toBe("provider_state");
  expect(theirs.body.error.message).toBe(nobodys.body.error.message);
  const mixed = await ask(owner, { input: [...input, { type: "item_reference", id: "msg_0" }] });
  expect(codeOf(mixed)).toBe("provider_state");
  expect(main.bodies).toHaveLength(asked);
  expect(await other.remaining("rate")).toBe(1000);
});

test("a stream's ids are stored, and its hold settled, before its final event is seen", async () => {
  const owner = await callerOn(gateway);
  main.lingers = true;
  const response = await owner.fetch("/openai/v1/responses", post({ input: "Hi", stream: true }));
  const [id] = /resp_\w+/.exec(await readUntil(response, /"response\.completed".*\n\n/));
  main.lingers = false;
  await gateway.abortTenant(owner.tenant);
  expect(codeOf(await goOn(owner, { body: { id } }))).toBe(200);
  expect(await owner.remaining("budget")).toBe(100_000 - 2 * 50);
  for (const open of main.open) open.end();
});

test.for([false, true])("Anthropic's threads and containers, streaming: %s", async (stream) => {
  const send = (caller, body) =>
    caller.send(
      "/anthropic/v1/messages",
      post({ max_tokens: 9, messages: [{ role: "user", content: "Hi" }], ...body }),
    );
  const [owner, other] = [await callerOn(gateway), await callerOn(gateway)];
  const tools = [{ type: "code_execution_20250825", name: "code_execution" }];
  const text = JSON.stringify(await send(owner, { stream, tools, thread: { type: "create" } }));
  const thread = { type: "continue", previous_message_id: /msg_\w+/.exec(text)[0] };
  for (const body of [{ thread }, { tools, container: /container_\w+/.exec(text)[0] }]) {
    const answers = [await send(owner, body), await send(other, body)];
    expect(answers.map(codeOf)).toEqual([200, "provider_state"]);
  }
});

describe("on a route with a fallback", () => {
  test("a request goes straight to the upstream that made its ids", async () => {
    const owner = await callerOn(gateway);
    main.isDown = true;
    const first = await ask(owner, {}, "either");
    main.isDown = false;
    const asked = main.bodies.length;
    const second = await goOn(owner, first, "either");
    expect([second.status, second.headers["sluice-fallback"]]).toEqual([200, 'upstream="spare"']);
    expect(codeOf(await goOn(owner, first))).toBe("provider_state");
    expect(main.bodies).toHaveLength(asked);
  });

  test("a request never goes to one that did not", async () => {
    const owner = await callerOn(gateway);
    const first = await ask(owner, {}, "either");
    main.isDown = true;
    const asked = spare.bodies.length;
    expect((await goOn(owner, first, "either")).status).toBe(503);
    expect(spare.bodies).toHaveLength(asked);
  });
});

test("provider_state lets any id pass, and what comes of another's id is not the caller's", async () => {
  const [owner, other] = [await callerOn(gateway), await callerOn(gateway)];
  const first = await ask(owner, {}, "shared");
  const second = await goOn(other, first, "shared");
  const later = [await goOn(owner, first), await goOn(other, first), await goOn(other, second)];
  expect([second, ...later].map(codeOf)).toEqual([200, 200, "provider_state", "provider_state"]);
});

test("anonymous callers own nothing", async () => {
  const anyone = callerWith(gateway);
  const first = await ask(anyone, {}, "public");
  expect([first, await goOn(anyone, first, "public")].map(codeOf)).toEqual([200, "provider_state"]);
});

test("on_error admits no id unchecked", async () => {
  const caller = await callerOn(gateway, "free", { tenant: "unreachable-state" });
  const first = await ask(caller, {}, "lenient");
  expect([first.status, (await goOn(caller, first, "lenient")).status]).toEqual([200, 503]);
});

test("an id that an answer only repeats is not the caller's", async () => {
  const [owner, other] = [await callerOn(gateway), await callerOn(gateway)];
  const { id } = (await ask(owner)).body.output[1];
  main.echoes = true;
  for (const stream of [false, true]) {
    const answer = await ask(other, { stream, input: [{ id, role: "assistant", content: [] }] });
    expect(JSON.stringify(answer.body)).toContain(id);
    const input = [{ type: "item_reference", id }];
    expect(codeOf(await ask(other, { input }))).toBe("provider_state");
  }
});

test("explain knows whose an id is", async () => {
  const [owner, other] = [await callerOn(gateway), await callerOn(gateway)];
  const body = { model: "m", input: "Hi", previous_response_id: (await ask(owner)).body.id };
  const question = JSON.stringify({ method: "POST", path: "/openai/v1/responses", body });
  const explain = async (caller) =>
    (await caller.send("/_sluice/v1/explain", { ...post(), body: question })).body;
  expect(await explain(owner)).toMatchObject({ admitted: true });
  expect(await explain(other)).toMatchObject({ refusal: { code: "provider_state" } });
});
