import type { JsonBody } from "../../../lib/http/json-body.ts";
import { memberText, setMember } from "../../../lib/http/json-edit.ts";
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
  /** Writes another model wherever the body repeats the one in the path. */
  readonly renameRepeats?: (text: string, model: string) => string;
  /** Why a server could read the body differently than the gateway. */
  readonly ambiguity?: string;
}

type Rename = (text: string, model: string | undefined) => { path: string; body: string };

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

/** Makes the function that puts a model in place of the caller's, in the path or in the body. */
function createRename(path: string, { inPath, renameRepeats }: LlmEndpoint): Rename {
  return (text, model) => {
    if (model === undefined) return { path, body: text };
    const renamed = inPath?.withModel(model) ?? path;
    if (renameRepeats) return { path: renamed, body: renameRepeats(text, model) };
    // Where both the path and the body name a model, a server may read either.
    const isInBody = !inPath || memberText(text, "model") !== undefined;
    return { path: renamed, body: isInBody ? setMember(text, ["model"], model) : text };
  };
}

/** It is made apart from the request's body, which a closure would keep in memory. */
function renamingTo(rename: Rename, model: string): Description["rewriteAlias"] {
  return (text) => rename(text, model);
}

function createRewrite(
  { enforce }: OutputSize,
  thinking: Thinking,
  toolUses: ToolUses,
  rename: Rename,
  routesModel: string | undefined,
  asksForUsage: boolean,
): Generation["rewrite"] {
  return (text, { model = routesModel, outputCap, capField, isLowered, limitsToolUses }) => {
    const renamed = rename(text, model);
    let body = asksForUsage ? setMember(renamed.body, ASK_FOR_USAGE, true) : renamed.body;
    body = enforce(body, outputCap, capField);
    if (isLowered && outputCap !== undefined) body = thinking.fitUnder(body, outputCap);
    if (limitsToolUses || isLowered) body = toolUses.enforce(body, isLowered);
    return {
      path: renamed.path,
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
  routesModel?: string,
): Omit<Description, "errorFormat"> | Refusal {
  const body = json.value;
  const { grammar = providersGrammar, imageTokensMax } = endpoint;
  const ambiguity = refuseAmbiguity(body, endpoint, grammar);
  if (ambiguity) return ambiguity;
  const named = endpoint.inPath?.model ?? body.model ?? routesModel ?? endpoint.defaultModel;
  if (typeof named !== "string" || named === "") {
    return new Refusal("bad_request", "The request must name its model, as text.");
  }
  const findings = inspectRequest(body, grammar, json.abridged).filter(
    ({ kind, value = "" }) => kind !== "model" || !endpoint.repeatsModel?.(value),
  );
  const model = routesModel ?? named;
  const rename = createRename(path, endpoint);
  const alias = routesModel === undefined ? undefined : { alias: named };
  if (endpoint.kind === "count") {
    const rewrite = alias && { ...alias, rewriteAlias: renamingTo(rename, model) };
    return { calls: [{ model }], stream: "none", findings, ...rewrite };
  }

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
    outputCap: imageTokensMax?.({ ...body, model }) ?? size.cap,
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
    rewrite: createRewrite(size, thinking, toolUses, rename, routesModel, asksForUsage),
  };
  const stream = isStream ? "announced" : "none";
  return { calls: [{ model }], stream, findings, generation, ...alias };
}

export function isObjectBody(body: JsonBody | undefined): body is JsonBody<JsonRecord> {
  return isRecord(body?.value);
}
