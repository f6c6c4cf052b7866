import { describe, expect, test } from "vitest";
import { pricedPolicy, quoteCall } from "../../support/model-call.ts";

const policy = pricedPolicy();
const call = (endpoint, body) => quoteCall(policy, endpoint, body);
const say = (content) => ({ messages: [{ role: "user", content }] });
const HI = say("hi");
const PDF = say([{ type: "file", file: { filename: "a.pdf", file_data: "AAAA" } }]);
const SEARCH = { type: "web_search_20250305", name: "web_search" };

const budget = (free, held = 0) => ({ meter: "tokens", isBudget: true, size: 1e9, free, held });
const pace = (size) => ({ meter: "tokens", isBudget: false, size, free: size, held: 0 });

describe("the input's upper bound", () => {
  test("is a token for each byte of text", () => {
    const bound = (text) => call("chat", say(text)).demand.inputMax;
    expect(bound("語".repeat(1000)) - bound("")).toBe(3000);
    expect(bound("x".repeat(1_100_000)) - bound("")).toBe(1_100_000);
  });

  test.each([
    ["a file", "chat", PDF],
    ["an image", "anthropic", say([{ type: "image", source: { type: "base64", data: "AA" } }])],
    ["audio", "gemini", { contents: [{ parts: [{ inlineData: { mimeType: "audio/wav" } }] }] }],
    ["a search", "anthropic", { ...HI, tools: [SEARCH] }],
    ["a search by an option", "chat", { ...HI, web_search_options: {} }],
    ["several runs of the model", "responses", { input: "hi", reasoning: { mode: "pro" } }],
  ])("is the model's context with %s", (_, endpoint, body) => {
    expect(call(endpoint, body).demand.inputMax).toBe(200_000);
  });

  test("stays small with a tool of the caller's, whatever its schema names", () => {
    const tool = { name: "draw", input_schema: { properties: { image_url: { type: "image" } } } };
    expect(call("anthropic", { ...HI, tools: [tool] }).demand.inputMax).toBeLessThan(1500);
  });
});

describe("a budget", () => {
  test.each([
    ["leaves an uncapped call that fits", {}, 200_000, undefined, 128_000],
    ["holds the largest output that is known", { model: "known" }, 20_000, undefined, 16_384],
    ["leaves a cap that fits", { max_tokens: 900, n: 2 }, 2000, undefined, 1800],
    ["lowers a cap to half of what is free", { max_tokens: 128_000 }, 100_000, 50_000, 50_000],
    ["divides that among the choices", { n: 10 }, 100_000, 5000, 50_000],
    ["writes no large cap for an unknown model", {}, 100_000, 8192, 8192],
    [
      "writes no more than the model accepts",
      { model: "known", max_tokens: 1e6 },
      1e5,
      16_384,
      16_384,
    ],
    ["stops at default_output", {}, 1500, 1024, 1024],
  ])("%s", (_, more, free, outputCap, heldOutput) => {
    const { demand, fitInto } = call("chat", { ...HI, ...more });
    expect(fitInto(budget(free))).toEqual({ outputCap, amounts: [demand.inputMax + heldOutput] });
  });

  test("asks for more than is free, rather than go below default_output or the caller's cap", () => {
    for (const cap of [5000, 700]) {
      const { demand, fitInto } = call("chat", { ...HI, max_tokens: cap });
      expect(fitInto(budget(600)).amounts).toEqual([demand.input + Math.min(cap, 1024)]);
    }
  });

  test("is held whole by a call whose estimate fits and whose bound does not", () => {
    const { fitInto } = call("chat", { ...PDF, max_tokens: 16 });
    expect(fitInto(budget(50_000)).amounts).toEqual([50_000]);
    expect(fitInto(budget(49_999, 1)).amounts).toEqual([50_000]);
    expect(fitInto(budget(300_000, 1)).amounts).toEqual([200_016]);
  });

  test("is held whole by a call that takes no cap, if its largest output does not fit", () => {
    const fitted = call("compact", { input: "hi" }).fitInto(budget(50_000));
    expect(fitted).toEqual({ outputCap: undefined, amounts: [50_000] });
  });

  test("holds every use of a tool, and the output after each", () => {
    const { fitInto } = call("anthropic", {
      ...HI,
      max_tokens: 100,
      tools: [{ ...SEARCH, max_uses: 3 }],
    });
    const [amount] = fitInto({ ...budget(1e9), meter: "spend" }).amounts;
    expect(amount).toBe(200_000 * 2000 + 11 * 100 * 10_000 + 3 * 1e7);
  });
});

describe("a pace", () => {
  test.each([
    ["reserves default_output for an uncapped call", {}, 1e6, undefined, 1024],
    ["reserves a cap that it could bear", { max_tokens: 15_000 }, 20_000, undefined, 15_000],
    [
      "lowers a cap that it could not to half of its size",
      { max_tokens: 128_000 },
      20_000,
      10_000,
      1024,
    ],
    ["goes below default_output if it must", { n: 20 }, 20_000, 500, 10_000],
  ])("%s", (_, more, size, outputCap, output) => {
    const { demand, fitInto } = call("chat", { ...HI, ...more });
    expect(fitInto(pace(size))).toEqual({ outputCap, amounts: [demand.input + output] });
  });

  test("leaves room for an answer, though the fees of every use of a tool would fill it", () => {
    const { fitInto } = call("responses", { input: "hi", tools: [{ type: "web_search" }] });
    expect(fitInto({ ...pace(5e7), meter: "spend" }).outputCap).toBe(2500);
  });

  test("lowers the cap that a budget then holds", () => {
    const { demand, fitInto } = call("chat", { ...HI, max_tokens: 128_000 });
    expect(fitInto(budget(100_000), pace(20_000)).amounts[0]).toBe(demand.inputMax + 10_000);
  });
});

describe("what is sent", () => {
  const thinking = (tokens) => ({ thinking: { type: "enabled", budget_tokens: tokens } });
  const google = (maxOutputTokens, budgetTokens) => ({
    generationConfig: { maxOutputTokens, thinkingConfig: { thinking_budget: budgetTokens } },
  });

  // prettier-ignore
  test.each([
    ["anthropic", { max_tokens: 64_000, ...thinking(60_000) }, { max_tokens: 5000, ...thinking(2500) }],
    ["anthropic", { max_tokens: 64_000, ...thinking(2000) }, { max_tokens: 5000, ...thinking(2000) }],
    ["chat", { reasoning: { max_tokens: 9000 } }, { max_tokens: 5000, reasoning: { max_tokens: 2500 } }],
    ["gemini", google(64_000, 24_000), google(5000, 2500)],
    ["gemini", google(64_000, -1), google(5000, -1)],
    ["responses", {}, { max_output_tokens: 5000 }],
  ])("on %s, %j becomes %j", (endpoint, body, sent) => {
    expect(call(endpoint, body).send(5000).sent).toEqual(sent);
  });

  test("a cap is never lowered under Anthropic's least thinking budget", () => {
    const { fitInto, send } = call("anthropic", { max_tokens: 64_000, ...thinking(60_000) });
    const { sent } = send(fitInto(budget(2500)).outputCap);
    expect(sent).toEqual({ max_tokens: 2048, ...thinking(1024) });
  });

  test("a null limit on uses stays for as long as the fees of 100 fit", () => {
    const { fitInto, send } = call("anthropic", {
      max_tokens: 100,
      tools: [{ ...SEARCH, max_uses: null }],
    });
    const rest = 200_000 * 2000 + 11 * 100 * 10_000;
    const under = (free) => {
      const { outputCap, amounts } = fitInto({ ...budget(free), meter: "spend" });
      const { max_tokens: cap, tools } = send(outputCap).sent;
      return { cap, uses: tools[0].max_uses, fees: amounts[0] - rest };
    };
    expect(under(2e9)).toEqual({ cap: 100, uses: null, fees: 1e9 });
    expect(under(1e9)).toEqual({ cap: 100, uses: 10, fees: 1e8 });
  });

  test("a tool that the provider runs gets a limit on uses, unless it has one", () => {
    const tools = [{ name: "own", input_schema: {} }, { ...SEARCH, max_uses: 2 }, SEARCH];
    const { sent } = call("anthropic", { max_tokens: 5, tools }).send();
    expect(sent.tools).toEqual([tools[0], tools[1], { ...SEARCH, max_uses: 10 }]);

    const limitOf = (more) =>
      call("responses", { tools: [{ type: "web_search" }], ...more }).send().sent.max_tool_calls;
    expect([limitOf({}), limitOf({ max_tool_calls: 30 }), limitOf({ tools: [] })]).toEqual([
      10,
      30,
      undefined,
    ]);
  });
});
