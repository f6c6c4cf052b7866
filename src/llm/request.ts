import type { JsonBody } from "../http/json-body.ts";
import { setMember } from "../http/json-edit.ts";
import { asName, isRecord, valueAt, type JsonRecord } from "../http/json.ts";
import { refuseMiscasedKey } from "../http/miscased.ts";
import { Refusal } from "../http/refusal.ts";
import type { Description, Generation } from "../protocols/protocol.ts";
import { firstSet, readPrompt, type PromptGrammar } from "./input.ts";

export const OUTPUT_CAP_MAX = 10_000_000;
export const CHOICES_MAX = 128;

type MemberPath = readonly string[];

/** Where one endpoint keeps what the gateway must know. */
export interface Endpoint {
  /** `count` only counts tokens, which is free. `embed` has no output. */
  readonly kind: "generate" | "embed" | "count";
  /** Set where the path names the model, which then counts whatever the body says. */
  readonly inPath?: { readonly model: string; withModel(model: string): string };
  /** Every spelling of the output cap. A missing cap is written at the first. */
  readonly caps?: readonly MemberPath[];
  /** Every spelling of the number of choices. */
  readonly choices?: readonly MemberPath[];
  /** Whether a streamed answer has usage only if `stream_options` asks for it. */
  readonly mustAskForUsage?: boolean;
  /** Set where the path says whether the answer streams. */
  readonly isStream?: boolean;
  /** How many prompts are each given those choices. */
  readonly prompts?: number;
}

/** Matches the end of a path, where it directly follows the API's root. */
export function endpointPattern(ending: string): RegExp {
  return new RegExp(`(?:^|/v\\d\\w*|/openai)${ending}$`);
}

const ASK_FOR_USAGE = ["stream_options", "include_usage"];

const at = (body: JsonRecord, path: MemberPath): unknown =>
  valueAt(body, `/${path.join("/")}`) ?? undefined;

/** The largest of a number's spellings, as the provider may go by any of them. */
function readWhole(
  body: JsonRecord,
  paths: readonly MemberPath[],
  min: number,
  max: number,
): number | undefined | Refusal {
  let largest: number | undefined;
  for (const path of paths) {
    const value = at(body, path);
    if (value === undefined) continue;
    if (typeof value !== "number" || !Number.isInteger(value) || value < min || value > max) {
      return new Refusal(
        "bad_request",
        `${path.join(".")} must be a whole number from ${min} to ${max}.`,
      );
    }
    largest = Math.max(largest ?? 0, value);
  }
  return largest;
}

function refuseAmbiguity(
  body: JsonRecord,
  { caps = [], choices = [] }: Endpoint,
  grammar: PromptGrammar,
): Refusal | undefined {
  const read = [
    "model",
    "stream",
    "stream_options",
    ...[...caps, ...choices].flat(),
    ...grammar.members,
  ];
  // Some servers take "true" or 1 for true, and would stream without being asked for usage.
  if (typeof (body.stream ?? false) !== "boolean") {
    return new Refusal("bad_request", "stream must be true or false.");
  }
  const tools = Array.isArray(body.tools) ? body.tools.filter(isRecord) : [];
  const other =
    firstSet(body, ["models", "fallbacks"]) ?? (tools.some((tool) => tool.model) && "A tool");
  if (other)
    return new Refusal("bad_request", `${other} names a second model, which cannot be metered.`);
  return refuseMiscasedKey(body, read);
}

type WrittenCap = readonly [where: MemberPath, cap: number];

function writtenCaps(body: JsonRecord, { caps = [] }: Endpoint): WrittenCap[] {
  return caps.flatMap((where): WrittenCap[] =>
    at(body, where) === undefined ? [] : [[where, Number(at(body, where))]],
  );
}

function createRewrite(
  written: readonly WrittenCap[],
  path: string,
  { inPath, caps = [] }: Endpoint,
  asksForUsage: boolean,
): Generation["rewrite"] {
  return (text, { model, outputCap }) => {
    let body = asksForUsage ? setMember(text, ASK_FOR_USAGE, true) : text;
    if (model !== undefined && !inPath) body = setMember(body, ["model"], model);
    if (outputCap !== undefined) {
      const tooHigh = written.filter(([, cap]) => cap > outputCap).map(([where]) => where);
      for (const where of written.length > 0 ? tooHigh : caps.slice(0, 1))
        body = setMember(body, where, outputCap);
    }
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
  endpoint: Endpoint,
  grammar: PromptGrammar,
): Omit<Description, "voice"> | Refusal {
  const body = json.value;
  const ambiguity = refuseAmbiguity(body, endpoint, grammar);
  if (ambiguity) return ambiguity;
  const model = endpoint.inPath?.model ?? body.model;
  if (typeof model !== "string" || model === "") {
    return new Refusal("bad_request", "The request must name its model, as text.");
  }
  const { tokens: inputTokens, providerState } = readPrompt(body, grammar, json.abridged);
  if (endpoint.kind === "count") return { calls: [{ model }], stream: "none", providerState };

  const outputCap = readWhole(body, endpoint.caps ?? [], 1, OUTPUT_CAP_MAX);
  if (outputCap instanceof Refusal) return outputCap;
  const choices = readWhole(body, endpoint.choices ?? [], 1, CHOICES_MAX);
  if (choices instanceof Refusal) return choices;

  const isStream = endpoint.isStream ?? body.stream === true;
  const asksForUsage =
    isStream && endpoint.mustAskForUsage === true && at(body, ASK_FOR_USAGE) !== true;
  const generation: Generation = {
    model,
    inputTokens,
    outputCap,
    choices: endpoint.kind === "embed" ? 0 : (choices ?? 1) * (endpoint.prompts ?? 1),
    thinkingTokens: Number(asName(at(body, ["thinking", "budget_tokens"]))) || 0,
    runsInBackground: body.background === true,
    hidesUsage: asksForUsage,
    rewrite: createRewrite(writtenCaps(body, endpoint), path, endpoint, asksForUsage),
  };
  return { calls: [{ model }], stream: isStream ? "announced" : "none", providerState, generation };
}

export function isObjectBody(body: JsonBody | undefined): body is JsonBody<JsonRecord> {
  return isRecord(body?.value);
}
