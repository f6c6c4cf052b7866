import { expect, test } from "vitest";
import { quote } from "../../../../src/gateway/admission/quote.ts";
import { describeCall } from "../../support/llm.ts";
import { parseWith } from "../../support/policy.ts";

const { policy } = parseWith("[plans.capped]\nmax_output = 200");
const NEWER = "max_completion_tokens";

/** What is reserved and sent on a plan that caps the output at 200. */
function capped(name, body, capField = "max_tokens") {
  const described = describeCall(name, body);
  const { terms } = quote(described, policy.routes[0], policy.plan("capped"));
  const text = JSON.stringify(body);
  const changes = { outputCap: terms.outputCapToWrite, capField };
  const sent = JSON.parse(described.generation.rewrite(text, changes).body ?? text);
  return { reserved: terms.outputTokens, sent };
}

// prettier-ignore
test.each([
  ["chat", {}, 200, { max_tokens: 200 }],
  ["chat", {}, 200, { [NEWER]: 200 }, NEWER],
  ["chat", { [NEWER]: 5 }, 5, { [NEWER]: 5, max_tokens: 5 }],
  ["chat", { [NEWER]: 5 }, 5, { [NEWER]: 5 }, NEWER],
  ["chat", { max_tokens: 999 }, 200, { max_tokens: 200 }, NEWER],
  ["chat", { max_tokens: 5, [NEWER]: 50 }, 50, { max_tokens: 5, [NEWER]: 50 }],
  ["chat", { max_tokens: 5, n_predict: 999 }, 200, { max_tokens: 5, n_predict: 200 }],
  ["chat", { options: { num_predict: 5 } }, 5, { options: { num_predict: 5 }, max_tokens: 5 }],
  ["chat", { min_tokens: 999 }, 200, { min_tokens: 200, max_tokens: 200 }],
  ["chat", { max_tokens: 5, min_tokens: 50 }, 50, { max_tokens: 5, min_tokens: 50 }],
  ["chat", { max_tokens: 5, n: 2, best_of: 4 }, 20, { max_tokens: 5, n: 2, best_of: 4 }],
  ["completions", { max_new_tokens: 5, n_cmpl: 3 }, 15, { max_new_tokens: 5, n_cmpl: 3, max_tokens: 5 }, NEWER],
  ["completions", { max_tokens: 0 }, 0, { max_tokens: 0 }],
  ["responses", { max_tokens: 5 }, 5, { max_tokens: 5, max_output_tokens: 5 }],
  ["compact", {}, 200, {}],
  ["anthropic", { max_tokens: 0 }, 0, { max_tokens: 0 }],
  ["anthropic", { max_tokens: 5, n_predict: 999 }, 200, { max_tokens: 5, n_predict: 200 }],
  ["gemini", { generation_config: { max_output_tokens: null } }, 200, { generation_config: { max_output_tokens: 200 } }],
  ["gemini", { max_tokens: 5 }, 200, { max_tokens: 5, generationConfig: { maxOutputTokens: 200 } }],
].map(([name, body, reserved, sent, capField]) => ({ name, body, reserved, sent, capField })))(
  "$name with $body reserves $reserved, and sends $sent (cap_field: $capField)",
  ({ name, body, capField, ...expected }) => expect(capped(name, body, capField)).toEqual(expected),
);

test.each([
  ["chat", { max_tokens: 5, n_predict: -1 }],
  ["chat", { max_tokens: 5, N_Predict: 999 }],
  ["chat", { max_tokens: 5, n_cmpl: "9" }],
  ["responses", { max_output_tokens: 0 }],
  ["gemini", { generationConfig: { maxOutputTokens: 5 }, generation_config: {} }],
  ["gemini", { generationConfig: { maxOutputTokens: 5, max_output_tokens: null } }],
])("%s refuses %j, which a server could read as more", (name, body) => {
  expect(describeCall(name, body).code).toBe("bad_request");
});

test.each([
  ["https://eu.api.openai.com", NEWER],
  ["https://acme.openai.azure.com", NEWER],
  ["https://gateway.ai.cloudflare.com/v1/account/main/openai", NEWER],
  ["https://gateway.ai.cloudflare.com/v1/account/main/azure-openai/acme", NEWER],
  ["https://oai.helicone.ai", NEWER],
  ["https://gateway.ai.cloudflare.com/v1/account/openai/deepseek", "max_tokens"],
  ["https://api.deepseek.com", "max_tokens"],
])("the upstream at %s gets its cap as %s", (url, field) => {
  const { routes } = parseWith(`
[upstreams.llm]
url = "${url}"
[[routes]]
name = "llm"
path = "/llm/*"
upstream = "llm"
protocol = "openai"
`).policy;
  expect(routes.find(({ name }) => name === "llm").targets[0].upstream.capField).toBe(field);
});
