import { describe, expect, test } from "vitest";
import { tally } from "../support/caller.ts";
import {
  ask,
  charged,
  converse,
  LIMITS,
  llmRoutes,
  PRICES,
  refused,
  rush,
  useLlmRig,
} from "../support/llm-rig.ts";
import { APIS, provide } from "../support/provider.ts";
import { eventually } from "../support/wire.ts";

const budget = (limit) => ({ limits: { budget: limit } });
const FIVE_CALLS = {
  balance: { tokens: "5500/total" },
  "fixed-window": { tokens: "5500/month" },
  "sliding-window": { tokens: "5500/month", algorithm: "sliding-window" },
  "token-bucket": { tokens: "1/day", burst: 5500, algorithm: "token-bucket" },
};

const rig = useLlmRig((url) => ({
  plans: {
    ...Object.fromEntries(Object.entries(FIVE_CALLS).map(([name, limit]) => [name, budget(limit)])),
    paced: budget({ tokens: "1000/day", algorithm: "leaky-bucket", wait: "1s" }),
    money: budget({ spend: "0.055/month" }),
    small: budget({ tokens: "300/month" }),
    pace: budget({ tokens: "1M/h" }),
    starter: budget({ tokens: "100k/day" }),
    bucket: budget({ tokens: "1/s", burst: 2000 }),
    "quick-bucket": budget({ tokens: "1000/s" }),
    "short-window": budget({ tokens: "1000/s", algorithm: "fixed-window" }),
    shadow: {
      limits: {
        tokens: { tokens: "500/month", mode: "shadow" },
        spend: { spend: "1/month", mode: "shadow" },
      },
    },
    "per-model": budget({ tokens: "1500/month", per: "model" }),
    "per-user": budget({ spend: "0.015/month", per: "user" }),
    "big-only": budget({ spend: "0.015/month", when: { model: "big-*" } }),
    tight: { limits: { ...LIMITS, budget: { spend: "0.001/month" } } },
  },
  upstreams: {
    mock: {
      url,
      prices: {
        ...PRICES,
        "big-pro-*": { input: 20, output: 0 },
        "big-pro-1": { input: 30, output: 0 },
        tiny: { input: 0.0001, output: 0 },
      },
    },
  },
  routes: [
    ...llmRoutes("short", { default_output: 40 }),
    { name: "site", path: "/site", upstream: "mock" },
  ],
}));

const left = (caller) => eventually(async () => (await caller.remaining()).budget);

/** Reports a different usage for each call, and resolves with the sums. */
async function answerAll(admitted) {
  const sums = { input: 0, output: 0 };
  for (const [index, ends] of admitted.entries()) {
    const usage = { input: 9 + index, output: 100 * index + 1 };
    await provide(APIS.chat, ends, usage);
    await ends.client.finished();
    sums.input += usage.input;
    sums.output += usage.output;
  }
  return sums;
}

describe("simultaneous calls", () => {
  test.for(Object.keys(FIVE_CALLS))(
    "5 of 50 capped at 1,000 fit 5,500 tokens, and only their usage stays charged (%s)",
    async (plan) => {
      const caller = await rig.caller({ plan });
      const { admitted, refusals } = await rush(caller, 50, ask("chat"));
      expect(admitted).toHaveLength(5);
      expect(tally(refusals.map(({ status }) => status))).toEqual({ 429: 45 });
      const { headers, error } = await refused(caller, "chat");
      expect(headers["retry-after"]).toBe("1");
      expect(error).toMatchObject({ code: "budget_held", free: 5500 - error.held });
      expect(error.held).toBe(5 * error.needed);

      const { input, output } = await answerAll(admitted);
      await left(caller).toBe(5500 - input - output);
    },
  );

  test("5 of 50 streams fit a money budget, and only their usage stays charged", async () => {
    const caller = await rig.caller({ plan: "money" });
    const { admitted } = await rush(caller, 50, ask("chat", { stream: true }));
    expect(admitted).toHaveLength(5);

    const { input, output } = await answerAll(admitted);
    await left(caller).toBe((55_000 - input * 2 - output * 10) / 1e6);
  });

  test("a leaky bucket paces by the usage, not by the reservation", async () => {
    const caller = await rig.caller({ plan: "paced" });
    const request = ask("chat", { cap: 500 });
    const { admitted } = await rush(caller, 5, request);
    expect(admitted).toHaveLength(1);
    await provide(APIS.chat, admitted[0], { input: 5, output: 5 });
    await eventually(() => caller.logOf(admitted[0].client)).toBeDefined();

    // Ten tokens at 1,000 a day take 864 s.
    const wait = async () => Number((await caller.send(...request)).headers["retry-after"]);
    await eventually(wait).toSatisfy((seconds) => seconds > 800 && seconds <= 864);
  });

  test("unused tokens come back for the next call", async () => {
    const caller = await rig.caller({ plan: "small" });
    const request = { route: "short", cap: undefined, extra: { max_tokens: 40 } };
    const { admitted } = await rush(caller, 6, ask("chat", request));
    expect(admitted).toHaveLength(2);
    for (const ends of admitted) await provide(APIS.chat, ends, { input: 4, output: 6 });
    await left(caller).toBe(280);
    expect((await converse(caller, "chat", { input: 4, output: 6 }, request)).status).toBe(200);
  });
});

test.for(Object.keys(APIS))(
  "a cap of 128,000 is lowered to half of the budget, and the caller is told (%s)",
  async (name) => {
    const caller = await rig.caller({ plan: "starter" });
    const { headers } = await converse(caller, name, { input: 4, output: 6 }, { cap: 128_000 });
    expect(headers["sluice-max-output"]).toBe("50000");
  },
);

describe("what a pace reserves", () => {
  async function held(name, fields) {
    const caller = await rig.caller({ plan: "pace" });
    await caller.call(...ask(name, fields));
    return 1_000_000 - (await caller.remaining()).budget;
  }

  const prose = "The gateway holds tokens until the answer arrives. ".repeat(200);
  const blob = "QUJD".repeat(100_000);
  const said = (part) => ({ extra: { messages: [{ role: "user", content: [part] }] } });
  const inline = (mimeType) => ({
    extra: { contents: [{ parts: [{ inlineData: { mimeType, data: blob } }] }] },
  });
  const base64 = (type) => ({ type: "base64", media_type: type, data: blob });
  const image = `data:image/png;base64,${blob}`;

  // prettier-ignore
  test.for([
    ...Object.keys(APIS).map((name) => [name, "the cap", {}, 1000]),
    ["chat", "the older cap", { cap: undefined, extra: { max_tokens: 300 } }, 300],
    ["chat", "1,024 without a cap", { cap: undefined }, 1024],
    ["chat", "1,024 for a null cap", { cap: null }, 1024],
    ["chat", "the route's default_output", { cap: undefined, route: "short" }, 40],
    ["chat", "the cap of each choice", { extra: { n: 3 } }, 3000],
    ["completions", "the cap of each prompt and choice", { text: ["a", "b"], extra: { n: 2 } }, 4000],
    ["gemini", "the cap of each candidate", { extra: { generationConfig: { maxOutputTokens: 500, candidateCount: 4 } } }, 2000],
    ["chat", "no output for embeddings", { path: "/v1/embeddings", body: '{"model":"big-1","input":"Hi"}' }, 0],
    ["chat", "1,600 for an image", said({ type: "image_url", image_url: { url: image } }), 2600],
    ["chat", "2,000 for audio", said({ type: "input_audio", input_audio: { data: blob, format: "wav" } }), 3000],
    ["chat", "4,000 for a file", said({ type: "file", file: { file_data: blob } }), 5000],
    ["responses", "1,600 for an image", { text: [{ role: "user", content: [{ type: "input_image", image_url: image }] }] }, 2600],
    ["anthropic", "1,600 for an image", said({ type: "image", source: base64("image/png") }), 2600],
    ["anthropic", "4,000 for a document", said({ type: "document", source: base64("application/pdf") }), 5000],
    ["gemini", "1,600 for an image", inline("image/png"), 2600],
    ["gemini", "2,000 for audio", inline("audio/wav"), 3000],
    ["gemini", "4,000 for a video", inline("video/mp4"), 5000],
  ])("%s holds %s, and a little for the prompt", async ([name, , fields, tokens]) => {
    const prompt = (await held(name, fields)) - tokens;
    expect(prompt).toBeGreaterThan(0);
    expect(prompt).toBeLessThan(60);
  });

  const schema = { type: "object", description: prose };

  // prettier-ignore
  test.for([
    ...Object.keys(APIS).map((name) => [name, "the prompt", { text: prose }]),
    ["chat", "tools", { extra: { tools: [{ type: "function", function: { name: "f", parameters: schema } }] } }],
    ["chat", "the answer's schema", { extra: { response_format: { type: "json_schema", json_schema: { schema } } } }],
    ["responses", "instructions", { extra: { instructions: prose } }],
    ["anthropic", "system text", { extra: { system: prose } }],
    ["anthropic", "tools", { extra: { tools: [{ name: "f", input_schema: schema }] } }],
    ["anthropic", "a text document", said({ type: "tool_result", content: [{ type: "text", text: prose }] })],
    ["gemini", "system text", { extra: { systemInstruction: { parts: [{ text: prose }] } } }],
    ["gemini", "the answer's schema", { extra: { generationConfig: { maxOutputTokens: 1000, responseSchema: schema } } }],
  ])("%s counts 1,600 words in %s", async ([name, , fields]) => {
    const prompt = (await held(name, fields)) - 1000;
    expect(prompt).toBeGreaterThan(1600);
    expect(prompt).toBeLessThan(3200);
  });
});

describe("prices", () => {
  test.for([
    ["the longest pattern", "big-pro-2", { input: 1000, output: 0 }, 0.02],
    ["an exact name before a pattern", "big-pro-1", { input: 1000, output: 0 }, 0.03],
    ["the input price for cached input", "small-1", { input: 1000, cached: 900, output: 0 }, 1e-4],
    ["a whole billionth for less than one", "tiny", { input: 1, output: 0 }, 1e-9],
  ])("charges %s", async ([, model, usage, spend]) => {
    const caller = await rig.caller();
    await converse(caller, "chat", usage, { model });
    await eventually(() => charged(caller)).toMatchObject({ spend });
  });

  test("many small charges add up exactly", async () => {
    const caller = await rig.caller();
    for (let call = 0; call < 30; call++) {
      await converse(caller, "chat", { input: 3, output: 1 }, { model: "small-1" });
    }
    await eventually(() => caller.remaining()).toMatchObject({ spend: 9.999979 });
  });

  test("a model without a price is refused, naming the missing entry", async () => {
    const caller = await rig.caller();
    const { status, error } = await refused(caller, "chat", { model: "new-1" });
    expect({ status, code: error.code }).toEqual({ status: 403, code: "model_not_priced" });
    expect(error.message).toContain('upstreams.mock.prices."new-1"');
    expect(await charged(caller)).toMatchObject({ tokens: 0, spend: 0 });
  });

  test.for(["balance", "shadow", "big-only"])(
    "a model needs no price where no enforced spend limit applies (%s)",
    async (plan) => {
      const caller = await rig.caller({ plan });
      const answer = await converse(caller, "chat", { input: 7, output: 5 }, { model: "new-1" });
      expect(answer.status).toBe(200);
    },
  );
});

describe("refusals that waiting cannot cure", () => {
  test.for([
    ["a window", "fixed-window", 6],
    ["a bucket", "token-bucket", 6],
    ["a money budget", "money", 6],
  ])("a call whose choices cannot fit %s is cost_exceeds_limit", async ([, plan, n]) => {
    const { status, headers, error } = await refused(await rig.caller({ plan }), "chat", {
      extra: { n },
    });
    expect({ status, code: error.code }).toEqual({ status: 429, code: "cost_exceeds_limit" });
    expect(headers).not.toHaveProperty("retry-after");
    expect(headers["x-should-retry"]).toBe("false");
  });

  test("a call that the balance cannot cover is balance_exhausted, and a smaller one passes", async () => {
    const caller = await rig.caller({ plan: "balance" });
    await converse(caller, "chat", { input: 4500, output: 500 });
    await left(caller).toBe(500);

    const { status, headers, error } = await refused(caller, "chat");
    expect({ status, code: error.code }).toEqual({ status: 429, code: "balance_exhausted" });
    expect(error).toMatchObject({ free: 500, held: 0 });
    expect(error.needed).toBeGreaterThan(1000);
    expect(headers).not.toHaveProperty("retry-after");
    expect(headers["x-should-retry"]).toBe("false");
    expect((await converse(caller, "chat", { input: 1, output: 1 }, { cap: 400 })).status).toBe(
      200,
    );
  });

  test("a refusal by one limit charges no other", async () => {
    const caller = await rig.caller({ plan: "tight" });
    expect((await refused(caller, "chat")).status).toBe(429);
    expect(await charged(caller)).toEqual({ tokens: 0, spend: 0, requests: 0 });
  });
});

describe("debt and windows", () => {
  test("usage above the reservation is charged in full", async () => {
    const caller = await rig.caller();
    await converse(caller, "chat", { input: 5000, output: 20 }, { cap: 20 });
    await eventually(() => charged(caller)).toMatchObject({ tokens: 5020, spend: 0.0102 });
  });

  test("a bucket's debt lengthens the wait", async () => {
    const caller = await rig.caller({ plan: "bucket" });
    await converse(caller, "chat", { input: 4000, output: 1000 });
    await left(caller).toBe(0);
    const { headers, error } = await refused(caller, "chat", { cap: 100 });
    expect(error.code).toBe("rate_limited");
    // 3,000 owed and about 100 wanted, at one a second.
    expect(Number(headers["retry-after"])).toBeGreaterThan(3050);
    expect(Number(headers["retry-after"])).toBeLessThan(3150);
  });

  test.for([
    ["a bucket's debt is waited off", "quick-bucket", 2500],
    ["a window's debt is waited off", "short-window", 1500],
  ])("%s", async ([, plan, input]) => {
    const caller = await rig.caller({ plan });
    await converse(caller, "chat", { input, output: 0 }, { cap: 500 });
    await left(caller).toBe(1000);
  });

  test("a hold keeps its room past the end of a window", async () => {
    const caller = await rig.caller({ plan: "short-window" });
    const early = await caller.call(...ask("chat", { cap: 900 }));
    await new Promise((resolve) => setTimeout(resolve, 1010 - (Date.now() % 1000)));
    expect((await refused(caller, "chat", { cap: 900 })).error.code).toBe("rate_limited");
    await provide(APIS.chat, early, { input: 1, output: 1 });
    await left(caller).toBe(1000);
  });
});

describe("scope and mode", () => {
  const usage = { input: 100, output: 900 };

  test("a shadow limit counts usage, and neither refuses nor shows in headers", async () => {
    const caller = await rig.caller({ plan: "shadow" });
    await converse(caller, "chat", { input: 100, output: 50 }, { cap: 100 });
    await eventually(() => caller.remaining()).toEqual({ tokens: 350, spend: 0.9993 });

    const { status, headers } = await converse(caller, "chat", usage);
    expect(status).toBe(200);
    expect(Object.keys(headers).filter((name) => name.includes("ratelimit"))).toEqual([]);
  });

  test("each model has its own budget under per = model", async () => {
    const caller = await rig.caller({ plan: "per-model" });
    await converse(caller, "chat", usage, { model: "big-1" });
    expect((await refused(caller, "gemini", { model: "big-1" })).status).toBe(429);
    expect((await converse(caller, "gemini", usage, { model: "big-2" })).status).toBe(200);
  });

  test("each user has their own budget under per = user", async () => {
    const first = await rig.caller({ plan: "per-user", sub: "first" });
    const second = await rig.caller({ plan: "per-user", sub: "second", tenant_id: first.tenant });
    await converse(first, "chat", usage);
    expect((await refused(first, "chat")).status).toBe(429);
    expect((await converse(second, "chat", usage)).status).toBe(200);
  });

  test("a limit for some models leaves the others alone", async () => {
    const caller = await rig.caller({ plan: "big-only" });
    await converse(caller, "chat", usage);
    expect((await refused(caller, "chat")).status).toBe(429);
    await converse(caller, "chat", usage, { model: "small-1" });
    await left(caller).toBe(0.0058);
  });

  test("an empty token budget does not close a route that meters no tokens", async () => {
    const caller = await rig.caller({ plan: "balance" });
    await converse(caller, "chat", { input: 9000, output: 0 });
    await left(caller).toBe(0);
    expect((await caller.send("/site")).status).toBe(200);
  });
});
