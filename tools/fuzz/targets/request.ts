import assert from "node:assert/strict";
import { PROTOCOLS } from "../../../src/core/protocols/index.ts";
import { SIZES } from "../../../src/core/protocols/llm/compatible.ts";
import type {
  Description,
  Generation,
  ProtocolName,
} from "../../../src/core/protocols/protocol.ts";
import { JSON_DEPTH_MAX, readJsonBody, type JsonBody } from "../../../src/lib/http/json-body.ts";
import { setMember } from "../../../src/lib/http/json-edit.ts";
import { Refusal } from "../../../src/lib/http/refusal.ts";
import {
  isObject,
  memberAt,
  readJson,
  withMember,
  type ReferenceJson,
} from "../references/json.ts";
import { select, type Target } from "../target.ts";
import { checkLongString } from "./long-string.ts";
import { checkPaths } from "./paths.ts";

interface Endpoint {
  readonly protocol: ProtocolName;
  readonly path: string;
  /** Where the provider looks for an output cap. */
  readonly caps?: readonly string[];
}

const GEMINI_CAPS = ["generationConfig", "generation_config"].flatMap((it) => [
  `${it}.maxOutputTokens`,
  `${it}.max_output_tokens`,
]);
const SHARED_CAPS = SIZES.otherCaps.map((path) => path.join("."));
const ENDPOINTS: readonly Endpoint[] = [
  { protocol: "mcp", path: "/mcp" },
  {
    protocol: "openai",
    path: "/v1/chat/completions",
    caps: SHARED_CAPS,
  },
  { protocol: "openai", path: "/v1/responses", caps: SHARED_CAPS },
  { protocol: "openai", path: "/v1/completions", caps: SHARED_CAPS },
  { protocol: "anthropic", path: "/v1/messages", caps: SHARED_CAPS },
  { protocol: "gemini", path: "/v1beta/models/m:generateContent", caps: GEMINI_CAPS },
];
const LOWERED_CAP = 7;
const REFUSAL = new Refusal("rate_limited", "Wait.");
const headers = new Headers({
  "content-type": "application/json",
  "mcp-protocol-version": "2025-06-18",
});

function describe({ protocol, path }: Endpoint, body: JsonBody): Description | Refusal {
  return PROTOCOLS[protocol].describe(
    { method: "POST", url: new URL(path, "http://gateway"), headers },
    body,
    path,
  );
}

/** A body is accepted exactly if it is JSON in UTF-8, not too deep, and has no key twice. */
function checkReading(bytes: Buffer, expected: ReferenceJson | undefined): JsonBody | undefined {
  const body = readJsonBody(bytes, headers);
  const isFit =
    expected !== undefined && !expected.hasDuplicateKey && expected.depth <= JSON_DEPTH_MAX;
  assert.equal(!(body instanceof Refusal), isFit);
  if (body instanceof Refusal) return undefined;
  assert.deepEqual(body.value, expected?.value);
  return body;
}

/** An edit changes one member, and leaves the text on both sides of it alone. */
function checkEdit({ text, value }: JsonBody): void {
  if (!isObject(value)) return;
  const keys = Object.keys(value);
  for (const path of [["added"], keys.slice(0, 1), [...keys.slice(-1), "type"]].filter(
    (it) => it.length > 0,
  )) {
    const edited = readJson(Buffer.from(setMember(text, path, 'é"')));
    assert.deepEqual(edited?.value, withMember(value, path, 'é"'));
    assert.equal(edited?.hasDuplicateKey, false);
  }
  if (!keys.includes("added"))
    assert.equal(setMember(text, ["added"], 0).replace(/,?"added":0(?=\}\s*$)/, ""), text);
}

/** Every message that makes the server work is counted, and a refusal answers every request. */
function checkMcp({ value }: JsonBody, { calls, errorFormat, fault }: Description): void {
  if (fault) return;
  const messages = [value].flat();
  const all = (...path: string[]): unknown[] => messages.map((it) => memberAt(it, ...path));
  const isWork = (method: unknown): boolean =>
    method !== undefined && method !== "notifications/cancelled";
  assert.deepEqual(calls.map(({ rpc }) => rpc).filter(isWork), all("method").filter(isWork));
  const tools = all("params", "name").filter((_, at) => all("method")[at] === "tools/call");
  assert.deepEqual(
    calls.flatMap(({ tool }) => tool ?? []),
    tools,
  );

  const ids = all("id").filter((id, at) => id !== undefined && all("method")[at] !== undefined);
  const answers = [JSON.parse(errorFormat.refusal(REFUSAL, "r").body) as unknown].flat();
  if (ids.length > 0)
    assert.equal(JSON.stringify(answers.map((it) => memberAt(it, "id"))), JSON.stringify(ids));
}

/** The reservation covers what the provider will go by, before and after a rewrite. */
function checkGeneration(
  { caps = [], protocol }: Endpoint,
  { text, value }: JsonBody,
  generation: Generation,
): void {
  const capOf = (body: unknown): number | undefined => {
    const written = caps.flatMap((cap) => memberAt(body, ...cap.split(".")) ?? []);
    const floors =
      protocol === "gemini" ? [] : SIZES.floors.map((it) => memberAt(body, ...it) ?? 0);
    return written.length > 0 ? Math.max(...[...written, ...floors].map(Number)) : undefined;
  };
  const { model, inputTokens, outputCap, choices, thinkingTokens } = generation;
  // `assert.equal` would tell 0 from -0.
  assert.ok(outputCap === capOf(value), `The cap is read as ${outputCap}.`);
  assert.ok(Number.isSafeInteger(inputTokens) && inputTokens >= 0, `The input is ${inputTokens}.`);
  assert.ok(Number.isSafeInteger(choices) && choices >= 1, `There are ${choices} choices.`);
  assert.ok(!Number.isNaN(thinkingTokens), "The thinking budget is not a number.");

  // The gateway names a cap only where the caller's is higher.
  const lowered = (outputCap ?? Infinity) > LOWERED_CAP ? LOWERED_CAP : undefined;
  const rewritten = readJson(
    Buffer.from(generation.rewrite(text, { model: "other", outputCap: lowered }).body ?? text),
  );
  assert.equal(rewritten?.hasDuplicateKey, false);
  assert.ok(capOf(rewritten.value) === (lowered ?? outputCap), "The cap was not lowered.");
  if (generation.hidesUsage)
    assert.equal(memberAt(rewritten.value, "stream_options", "include_usage"), true);
  if (protocol === "gemini") return;
  assert.deepEqual(
    [model, memberAt(rewritten.value, "model")],
    [memberAt(value, "model"), "other"],
  );
}

function checkRequest(endpoint: Endpoint, bytes: Buffer): void {
  const body = checkReading(bytes, readJson(bytes));
  if (!body) return;
  checkEdit(body);
  const description = describe(endpoint, body);
  if (description instanceof Refusal) return assert.equal(description.status, 400);
  if (description.generation) checkGeneration(endpoint, body, description.generation);
  else checkMcp(body, description);
}

const CHECKS = [
  ...ENDPOINTS.map((endpoint) => (bytes: Buffer) => checkRequest(endpoint, bytes)),
  checkLongString,
  checkPaths,
];

const SCHEMA = '{"type":"object","properties":{"file_id":{}}}';

export const target: Target = {
  seeds: [
    '0{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"search","arguments":{"q":"a\\"é"}}}',
    '0[{"jsonrpc":"2.0","id":"a","method":"tools/list"},{"jsonrpc":"2.0","method":"notifications/cancelled"},{"jsonrpc":"2.0","id":2,"result":{}}]',
    '1{"model":"m","stream":true,"max_tokens":50,"n":2,"seed":9007199254740993,"stream_options":{"include_usage":false},"messages":[{"role":"user","content":[{"type":"image_url"},{"type":"text","text":"Hi 水"}]}]}',
    `2{ "model": "m", "max_output_tokens": 5, "input": [{"type":"reasoning","id":"r"}], "tools": [{"parameters":${SCHEMA}}] }`,
    '3\ufeff{"model":"m","prompt":["a",[1,2]],"best_of":3}',
    `4{"model":"m","max_tokens":2000,"thinking":{"budget_tokens":1024},"system":"Be brief.","messages":[{"content":[{"type":"document","source":{"type":"text"}}]}],"tools":[{"input_schema":${SCHEMA}}]}`,
    '5{"contents":[{"parts":[{"text":"Hi"},{"inlineData":{"mimeType":"image/png","data":"AA"}},{"fileData":{"fileUri":"f"}}]}],"generationConfig":{"maxOutputTokens":9,"candidateCount":2}}',
    String.raw`6a\n水\"\\é\ud83d\ude00😀 `,
    "7/api/v1/items\n/api/*\n/api/v1/items\n/*/v1/*\n*/items\n/API/v%31;x//it*",
  ],
  words: [
    ..."error ping resources/read uri subscriptions/listen models max_completion_tokens background previous_response_id".split(
      " ",
    ),
    ..."n_predict min_tokens tools item_reference container image input_audio metadata generation_config mime_type cachedContent args \\n \\u6c34 \\\\".split(
      " ",
    ),
  ],
  check(input) {
    const [check, bytes] = select(input, CHECKS);
    check(bytes);
  },
};
