import { expect, test } from "vitest";
import { finalCost } from "../../../../src/core/cost/final-cost.ts";
import { PROTOCOLS } from "../../../../src/core/protocols/index.ts";
import { request } from "../../../../src/core/protocols/openai/fields.ts";
import { imageRequest } from "../../../../src/core/protocols/openai/images.ts";
import { quote } from "../../../../src/gateway/admission/quote.ts";
import { loadPriceList } from "../../../../src/policy/list-prices.ts";
import { describeAt } from "../../support/llm.ts";
import { parseWith } from "../../support/policy.ts";
import { sdkMembers } from "../../support/sdk-types.ts";
import { encode } from "../../support/streams.ts";

await loadPriceList();
const { policy } = parseWith(`
[plans.capped]
max_output = 100
[upstreams.art]
url = "https://art.example.com"
provider = "openai"
prices.flux = { input = 0, output = 0, image = 0.04 }
[[routes]]
name = "art"
path = "/art/*"
upstream = "art"
protocol = "openai"
`);
const route = policy.routes.find(({ name }) => name === "art");

const quoteAt = (path, body) =>
  quote(describeAt("openai", path, body), route, policy.plan("capped"));
const draw = (body) =>
  quoteAt("/v1/images/generations", { model: "gpt-image-1.5", prompt: "A cat", ...body });

function costOf({ terms }, answer) {
  const scanner = PROTOCOLS.openai.createBodyScanner();
  scanner.push(encode(JSON.stringify(answer)));
  return finalCost(terms, "working", scanner.observedUsage());
}

test.each([
  ["images", "ImageGenerateParamsBase", imageRequest],
  ["moderations", "ModerationCreateParams", request],
])("every field of the SDK's %s is classified", (file, root, { fields }) => {
  const members = sdkMembers([`openai/resources/${file}.d.ts`], { [root]: "" }, () => false);
  const names = members.filter(({ within }) => within === "").map(({ name }) => name);
  expect(names).toContain("model");
  expect(names.filter((name) => !fields.has(name))).toEqual([]);
});

// The figures are those of gpt-image-1 or gpt-image-2, whichever is higher.
test.each([
  [{ quality: "low", size: "1024x1536" }, 408],
  [{ quality: "medium", size: "1024x1536" }, 1584],
  [{ quality: "high", size: "1024x1024" }, 7024],
  [{ quality: "high", size: "3584x2048" }, 12_329],
  [{ quality: null, size: "auto" }, 7024],
  [{ quality: "low", size: "1024x1536", output_format: "gif" }, 9 * 408],
])("an image of %j is bounded near its %i tokens, whatever max_output is", (body, tokens) => {
  const { demand, terms } = draw({ ...body, n: 2 });
  expect(demand).toMatchObject({ choices: 2, caps: undefined });
  expect(demand.outputMax).toBeGreaterThanOrEqual(tokens);
  expect(demand.outputMax).toBeLessThan(1.2 * tokens + 600);
  expect(terms).toMatchObject({ outputTokens: 2 * demand.outputMax, outputCapToWrite: undefined });
});

test("an image's background is no stored state, and a field of another endpoint is refused", () => {
  expect(draw({ background: "transparent" }).terms.runsInBackground).toBe(false);
  expect(draw({ tools: [] })).toMatchObject({ code: "bad_request" });
  const unnamed = describeAt("openai", "/v1/images/generations", { prompt: "A cat" });
  expect(unnamed.message).toContain("must name its model");
});

test("output is charged as images, but for what the answer says is text", () => {
  const usage = { input_tokens: 10, output_tokens: 1100 };
  const detailed = { ...usage, output_tokens_details: { image_tokens: 1000, text_tokens: 100 } };
  expect(costOf(draw(), { usage }).spend).toBe(10 * 5000 + 1100 * 32_000);
  expect(costOf(draw(), { usage: detailed }).spend).toBe(10 * 5000 + 1000 * 32_000 + 100 * 10_000);
});

test("images without usage cost what was reserved, and a fee counts for each", () => {
  const answer = { data: [{ url: "https://art.example.com/1.png" }] };
  const { tokens, spend } = costOf(draw(), answer);
  expect({ tokens, spend }).toEqual(draw().calls[0].reserve);
  const three = draw({ model: "flux", n: 3 });
  expect(three.demand.prices.dearest.fees).toBe(120_000_000);
  expect(costOf(three, answer).spend).toBe(120_000_000);
  expect(draw({ model: "dall-e-3" }).calls[0].reserve.spend).toBe(Infinity);
});

test("a moderation counts its input, which the list says is free", () => {
  const moderation = quoteAt("/v1/moderations", { input: ["word ".repeat(100)] });
  expect(moderation.calls).toMatchObject([{ model: "omni-moderation-latest" }]);
  const results = [{ flagged: false, category_applied_input_types: { hate: ["text"] } }];
  const { tokens } = moderation.calls[0].reserve;
  expect(tokens).toBeGreaterThan(90);
  expect(costOf(moderation, { results })).toMatchObject({ tokens, spend: 0 });
});
