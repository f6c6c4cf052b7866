import { expect, test } from "vitest";
import { PROTOCOLS } from "../../../../../src/core/protocols/index.ts";
import { USAGE_BYTES_MAX } from "../../../../../src/core/protocols/llm/json-scanner.ts";

function scan(protocol, body, cut = 0) {
  const bytes = new TextEncoder().encode(JSON.stringify(body, null, 1));
  const scanner = PROTOCOLS[protocol].createBodyScanner();
  scanner.push(bytes.subarray(0, cut));
  scanner.push(bytes.subarray(cut));
  return scanner.observedUsage();
}

test("the response's own usage is found under every cut, and no imitation of it", () => {
  const usage = {
    prompt_tokens: 7,
    completion_tokens: 5,
    prompt_tokens_details: { cached_tokens: 3 },
  };
  const fake = { usage: { prompt_tokens: 0, completion_tokens: 0 } };
  const body = { a: "\\", usage, choices: [{ ...fake, content: `é"},${JSON.stringify(fake)}` }] };
  for (let cut = 0; cut < 320; cut++) {
    expect(scan("openai", body, cut).usage).toEqual({
      input: 4,
      cached: 3,
      cacheWrite: 0,
      output: 5,
    });
  }
});

test("in an array of responses, the last usage counts", () => {
  const counts = [1, 9].map((candidatesTokenCount) => ({
    usageMetadata: { promptTokenCount: 4, candidatesTokenCount },
  }));
  expect(scan("gemini", counts)).toMatchObject({
    usage: { input: 4, output: 9 },
    isUsageFinal: true,
  });
});

test("without usage, or with more of it than the bound, the text is estimated", () => {
  const usage = { prompt_tokens: 1, padding: "x".repeat(USAGE_BYTES_MAX) };
  const evidence = scan("openai", { choices: [{ message: { content: "x".repeat(400) } }], usage });
  expect(evidence).toMatchObject({ usage: undefined, outputTokensSeen: 100 });
});
