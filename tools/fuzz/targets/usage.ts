import assert from "node:assert/strict";
import type { ObservedUsage } from "../../../src/core/cost/observed-usage.ts";
import { readUsageReport } from "../../../src/core/cost/usage-report.ts";
import { PROTOCOLS } from "../../../src/core/protocols/index.ts";
import { isObject, memberAt, readJson } from "../references/json.ts";
import { inputAndOutput, isNative, USAGE_KEYS, type Provider } from "../references/usage.ts";
import { relayed } from "../relayed.ts";
import { cut, select, type Target } from "../target.ts";

/** A longer body is only scanned, as it can be nested too deeply for the reference. */
const COMPARED_BYTES_MAX = 2048;

function scan(provider: Provider, chunks: readonly Uint8Array[]): ObservedUsage {
  const scanner = PROTOCOLS[provider].createBodyScanner?.();
  assert.ok(scanner);
  for (const chunk of chunks) scanner.push(chunk);
  return scanner.observedUsage();
}

function relayedEvidence(
  protocol: Provider | "http",
  chunks: readonly Uint8Array[],
): ObservedUsage {
  return relayed({ protocol, format: "sse" }, chunks).report.evidence ?? {};
}

/** A figure that is negative, fractional or not a number would spoil a tenant's counts for good. */
function checkFigures({ usage, reported, outputTokensSeen }: ObservedUsage): void {
  for (const figure of Object.values<number | undefined>({
    ...usage,
    ...reported,
    outputTokensSeen,
  })) {
    assert.ok(
      figure === undefined || (Number.isSafeInteger(figure) && figure >= 0),
      `Got ${figure}.`,
    );
  }
}

function checkPlainReply(provider: Provider, bytes: Buffer): void {
  const evidence = scan(provider, cut(bytes));
  assert.deepEqual(evidence, scan(provider, [bytes]));
  checkFigures(evidence);

  // The scanner goes by keys as providers write them: once, and without escapes.
  const json = bytes.length <= COMPARED_BYTES_MAX ? readJson(bytes) : undefined;
  if (!json || !isObject(json.value) || json.hasDuplicateKey || json.text.includes("\\u")) return;
  const streamed = relayedEvidence(provider, [
    Buffer.from(`data: ${json.text.replace(/[\r\n]/g, " ")}\n\n`),
  ]);
  assert.deepEqual(streamed.usage, evidence.usage);

  const usage = memberAt(json.value, USAGE_KEYS[provider]);
  if (!isObject(usage) || !isNative(provider, usage)) return;
  const alone = Buffer.from(JSON.stringify({ [USAGE_KEYS[provider]]: usage }));
  const { input = 0, cached = 0, cacheWrite = 0, output = 0 } = scan(provider, [alone]).usage ?? {};
  // As text, in which -0 is 0.
  assert.equal(
    [input + cached + cacheWrite, output].join(),
    inputAndOutput(provider, usage).join(),
  );
}

function checkStream(provider: Provider, bytes: Buffer): void {
  const evidence = relayedEvidence(provider, cut(bytes));
  assert.deepEqual(evidence, relayedEvidence(provider, [new Uint8Array(bytes)]));
  checkFigures(evidence);
}

/** A report means the same in a header and in a comment, and the same when it is written again. */
function checkReport(bytes: Buffer): void {
  const text = bytes.toString().replace(/[\r\n]/g, " ");
  const evidence = readUsageReport(text);
  checkFigures(evidence);
  const { tokens, spend } = evidence.reported ?? {};
  assert.ok((tokens ?? 0) <= 1e9 && (spend ?? 0) <= 4e15, "A figure is above its bound.");

  const comment = relayedEvidence("http", cut(Buffer.from(`: sluice-usage ${text}\n\n`)));
  assert.deepEqual(comment.reported, evidence.reported ?? {});
  const written = [
    tokens !== undefined && `tokens=${tokens}`,
    spend !== undefined && `spend=${spend}e-9`,
  ];
  assert.deepEqual(
    readUsageReport(written.filter(Boolean).join(", ")).reported,
    evidence.reported ?? {},
  );
}

const PROVIDERS = ["openai", "anthropic", "gemini"] as const;
const CHECKS = [
  ...PROVIDERS.map((provider) => (bytes: Buffer) => checkPlainReply(provider, bytes)),
  ...PROVIDERS.map((provider) => (bytes: Buffer) => checkStream(provider, bytes)),
  checkReport,
];

const CHAT =
  '"usage":{"prompt_tokens":9,"completion_tokens":4,"total_tokens":15,"prompt_tokens_details":{"cached_tokens":2}}';
const RESPONSES =
  '"usage":{"input_tokens":9,"output_tokens":4,"input_tokens_details":{"cache_write_tokens":2}}';
const CLAUDE =
  '"usage":{"input_tokens":9,"output_tokens":4,"cache_read_input_tokens":2,"iterations":[{"type":"compaction","input_tokens":5}]}';
const GEMINI =
  '{"candidates":[{"index":0,"content":{"parts":[{"text":"Hi"}]},"finishReason":"STOP"}],' +
  '"usageMetadata":{"promptTokenCount":9,"candidatesTokenCount":4,"thoughtsTokenCount":1,"totalTokenCount":14}}';
const sse = (...data: string[]): string => data.map((it) => `data: ${it}\n\n`).join("");

export const target: Target = {
  seeds: [
    `0{"choices":[{"message":{"content":"a \\"usage\\": {}"}}],${CHAT}}`,
    `0{${RESPONSES},"output":[{"arguments":"{}"}]}`,
    `1{"content":[{"text":"Hi"},{"input":{"usage":{}}}],${CLAUDE}}`,
    `0{"result":{${CHAT}},"tool_usage":{"image_gen":{"input_tokens":"3","output_tokens":7.5}}}`,
    `0{"choices":[{"index":1,${CHAT}}],"x_groq":{${CHAT}},"timings":{"prompt_n":3,"predicted_n":2}}`,
    `2${GEMINI}`,
    `2[${GEMINI},${GEMINI}]`,
    `3${sse('{"choices":[{"index":0,"delta":{"content":"Hi"},"finish_reason":null}]}', `{"choices":[],${CHAT}}`, "[DONE]")}`,
    `3${sse('{"type":"response.output_text.delta","delta":"Hi"}', `{"type":"response.completed","response":{${RESPONSES}}}`)}`,
    `4${sse(`{"type":"message_start","message":{${CLAUDE}}}`, '{"type":"content_block_delta","delta":{"text":"Hi"}}', '{"type":"message_delta","usage":{"output_tokens":7}}')}`,
    `5${sse(GEMINI)}`,
    `5data:${GEMINI}\n${GEMINI}`,
    "6tokens=1200, spend=0.03",
    "6Spend = 3e-05; tokens=1,200",
  ],
  words:
    "cache_creation_input_tokens toolUsePromptTokenCount cachedContentTokenCount promptFeedback blockReason error message_stop thinking b64_json".split(
      " ",
    ),
  check(input) {
    const [check, bytes] = select(input, CHECKS);
    check(bytes);
  },
};
