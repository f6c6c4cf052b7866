import type { JsonBody } from "../../../lib/http/json-body.ts";
import { setMember } from "../../../lib/http/json-edit.ts";
import { refuseMiscasedKey } from "../../../lib/http/miscased.ts";
import { Refusal } from "../../../lib/http/refusal.ts";
import { asName, isRecord, type JsonRecord } from "../../../lib/util/json.ts";
import type { Description, Generation } from "../protocol.ts";
import { memberAt, readOutputSize, type OutputSize, type SizeFields } from "./caps.ts";
import { nameIn, type RequestGrammar } from "./grammar.ts";
import { inspectRequest } from "./guard.ts";
import { isHostedTool, mayFillContext, textTokensMax } from "./input-bound.ts";
import { estimateInput } from "./input.ts";
import { echoesIn } from "./made-ids.ts";
import type { ModelInPath } from "./paths.ts";
import { readThinking, type Thinking } from "./thinking.ts";
import { ASSUMED_TOOL_USES, NO_TOOL_USES, type ReadToolUses, type ToolUses } from "./tool-uses.ts";

/** Where one endpoint keeps what the gateway must know. */
export interface LlmEndpoint {
  /** What the endpoint does. `count` only counts tokens, which is free. `embed` has no output. */
  readonly kind: "generate" | "embed" | "count";
  readonly inPath?: ModelInPath;
  readonly sizes?: SizeFields;
  /** The endpoint's own fields, where they are not those of the provider's other requests. */
  readonly grammar?: RequestGrammar;
  /** The model that the provider uses for a request that names none. */
  readonly defaultModel?: string;
  /** The most output tokens of one image, if the endpoint draws images. */
  readonly imageTokensMax?: (body: JsonRecord) => number;
  /** Absent if the endpoint has no field that limits the uses of a tool. */
  readonly readToolUses?: ReadToolUses;
  /** Whether a streamed answer has usage only if `stream_options` asks for it. */
  readonly mustAskForUsage?: boolean;
  /** Whether the answer streams, where the path says so. */
  readonly isStream?: boolean;
  /** How many prompts are each given the request's choices. */
  readonly prompts?: number;
  /** Whether sealed reasoning does not count as input, even within its own turn. */
  readonly ignoresReasoning?: boolean;
  /** Whether a model's name in the body only repeats the one in the path. */
  repeatsModel?(name: string): boolean;
  /** Why a server could read the body differently than the gateway. */
  readonly ambiguity?: string;
}

const ASK_FOR_USAGE = ["stream_options", "include_usage"];

function refuseAmbiguity(
  body: JsonRecord,
  { sizes, ambiguity }: LlmEndpoint,
  grammar: RequestGrammar,
): Refusal | undefined {
  if (ambiguity !== undefined) return new Refusal("bad_request", ambiguity);
  // Some servers take "true" or 1 for true, and would stream without being asked for usage.
  if (typeof (body.stream ?? false) !== "boolean") {
    return new Refusal("bad_request", "stream must be true or false.");
  }
  const { caps = [], otherCaps = [], floors = [], choices = [] } = sizes ?? {};
  const sizeKeys = [caps, otherCaps, floors, choices].flat(2);
  const read = ["model", "stream", "stream_options", "background", ...sizeKeys, ...grammar.prompt];
  const unknown = Object.entries(body).filter(([key]) => !grammar.fields.has(nameIn(grammar, key)));
  return refuseMiscasedKey(Object.fromEntries(unknown), read);
}

function createRewrite(
  { enforce }: OutputSize,
  thinking: Thinking,
  toolUses: ToolUses,
  path: string,
  inPath: ModelInPath | undefined,
  asksForUsage: boolean,
): Generation["rewrite"] {
  return (text, { model, outputCap, capField, isLowered, limitsToolUses }) => {
    let body = asksForUsage ? setMember(text, ASK_FOR_USAGE, true) : text;
    if (model !== undefined && !inPath) body = setMember(body, ["model"], model);
    body = enforce(body, outputCap, capField);
    if (isLowered && outputCap !== undefined) body = thinking.fitUnder(body, outputCap);
    if (limitsToolUses || isLowered) body = toolUses.enforce(body, isLowered);
    return {
      path: model === undefined || !inPath ? path : inPath.withModel(model),
      body: body === text ? undefined : body,
    };
  };
}

/** Reads what the limits and the reservation need from an LLM request. */
export function readModelRequest(
  json: JsonBody<JsonRecord>,
  path: string,
  endpoint: LlmEndpoint,
  providersGrammar: RequestGrammar,
): Omit<Description, "errorFormat"> | Refusal {
  const body = json.value;
  const { grammar = providersGrammar, imageTokensMax } = endpoint;
  const ambiguity = refuseAmbiguity(body, endpoint, grammar);
  if (ambiguity) return ambiguity;
  const model = endpoint.inPath?.model ?? body.model ?? endpoint.defaultModel;
  if (typeof model !== "string" || model === "") {
    return new Refusal("bad_request", "The request must name its model, as text.");
  }
  const findings = inspectRequest(body, grammar, json.abridged).filter(
    ({ kind, value = "" }) => kind !== "model" || !endpoint.repeatsModel?.(value),
  );
  if (endpoint.kind === "count") return { calls: [{ model }], stream: "none", findings };

  const { sizes = { caps: [] } } = endpoint;
  const size = readOutputSize(body, sizes);
  if (size instanceof Refusal) return size;

  const isStream = endpoint.isStream ?? body.stream === true;
  const asksForUsage =
    isStream && endpoint.mustAskForUsage === true && memberAt(body, ASK_FOR_USAGE) !== true;
  const thinking = readThinking(body);
  const toolUses = findings.some((finding) => isHostedTool(finding, grammar))
    ? (endpoint.readToolUses?.(body) ?? ASSUMED_TOOL_USES)
    : NO_TOOL_USES;
  const generation: Generation = {
    model,
    inputTokens: estimateInput(json, model, grammar, endpoint.ignoresReasoning === true),
    outputCap: imageTokensMax?.(body) ?? size.cap,
    ...(imageTokensMax && { makesImages: true }),
    takesCap: sizes.caps.length > 0,
    choices: endpoint.kind === "embed" ? 0 : size.choices * (endpoint.prompts ?? 1),
    thinkingTokens: Number(asName(memberAt(body, ["thinking", "budget_tokens"]))) || 0,
    bounds: {
      textTokens: textTokensMax(json),
      mayFillContext: mayFillContext(body, model, findings, grammar),
      toolUses: toolUses.count,
      spareToolUses: toolUses.spare ?? 0,
      outputRounds: toolUses.rounds,
      outputCapMin: thinking.capMin,
    },
    runsInBackground: body.background === true,
    echoes: echoesIn(grammar.echoesOf?.(body), findings),
    hidesUsage: asksForUsage,
    rewrite: createRewrite(size, thinking, toolUses, path, endpoint.inPath, asksForUsage),
  };
  return { calls: [{ model }], stream: isStream ? "announced" : "none", findings, generation };
}

export function isObjectBody(body: JsonBody | undefined): body is JsonBody<JsonRecord> {
  return isRecord(body?.value);
}
