import { asName, isRecord, valueAt, type JsonRecord } from "../../../lib/util/json.ts";
import { CHOICES_MAX } from "./caps.ts";

/** The members that events, and some platforms' own APIs, wrap an answer in. */
export const ENVELOPES = ["response", "message", "delta", "result", "data"];
/** Where an answer keeps its usage. */
const USAGE_KEYS = ["usageMetadata", "usage_metadata", "usage"];
/** Measurements by llama.cpp and by Bedrock, which give counts too. */
const METRICS_KEYS = ["timings", "amazon-bedrock-invocationMetrics"];
/** The iterations of an Anthropic answer that are in its totals. Compaction and advisors are not. */
const COUNTED_ITERATIONS = new Set<unknown>(["message", "fallback_message"]);
/** The longest list in an answer that counts: Vertex AI embeds this many texts in one call. */
export const LIST_ITEMS_MAX = 250;

/**
 * The members of a JSON value that matter. `true` keeps a member whole, and `*` is any item of a
 * list. `"id"` keeps one too, but never at the cost of the usage.
 */
export interface Shape {
  readonly [key: string]: Shape | true | "id";
}

export function mergeShapes(first: Shape, second: Shape): Shape {
  const merged = Object.entries(second).map(([key, shape]): [string, Shape[string]] => {
    const other = first[key] ?? shape;
    const areBothNested = typeof other === "object" && typeof shape === "object";
    return [key, areBothNested ? mergeShapes(other, shape) : other];
  });
  return { ...first, ...Object.fromEntries(merged) };
}

const all = (keys: string[], shape: Shape | true): Shape =>
  Object.fromEntries(keys.map((key) => [key, shape]));

const ANSWER: Shape = {
  ...all([...USAGE_KEYS, ...METRICS_KEYS], true),
  ...all(["tool_usage", "prompt_eval_count", "eval_count", "error", "service_tier"], true),
  output: { "*": { type: true, status: true, action: { type: true } } },
  candidates: { "*": { groundingMetadata: { webSearchQueries: true } } },
  x_groq: { usage: true },
  predictions: { "*": { embeddings: { statistics: true } } },
  meta: { billed_units: true },
  choices: { "*": { index: true, usage: true, delta: { usage: true } } },
};

/** All that `findReports` reads. */
export const REPORTS_SHAPE: Shape = { ...ANSWER, ...all(ENVELOPES, ANSWER) };

/** What one JSON value says of usage. No report has been checked yet. */
export interface Reports {
  /** The reports for the whole answer. */
  readonly answer: unknown[];
  /** The reports of single choices. Each counts the prompt, and the output of its choice alone. */
  readonly choices: [slot: number, usage: unknown][];
  /** The reports for the whole answer, from a place that is not meant for billing. */
  readonly metrics: unknown[];
  /** Work that is billed on top, such as a hosted tool's own model. */
  readonly extras: unknown[];
  /** The report of all hosted tools, in which each has its own member. */
  tools?: JsonRecord;
  hasError: boolean;
}

/** A choice's number, within a bound. */
export function slotOf(index: unknown): number {
  return (Number(asName(index)) >>> 0) % CHOICES_MAX;
}

const isPresent = (value: unknown): boolean => value !== undefined && value !== null;
const recordsOf = (list: unknown): JsonRecord[] =>
  Array.isArray(list) ? list.filter(isRecord) : [];

/** The sum of the texts that Vertex AI has embedded. It counts each, and gives no total. */
function embeddedTokens({ predictions }: JsonRecord): number {
  return recordsOf(predictions)
    .map((prediction) => Number(asName(valueAt(prediction, "/embeddings/statistics/token_count"))))
    .reduce((sum, count) => sum + (count > 0 ? count : 0), 0);
}

function addReports(reports: Reports, answer: JsonRecord): void {
  const { x_groq: groq, meta, tool_usage: tools, usage, prompt_eval_count, eval_count } = answer;
  if (isRecord(groq) && isPresent(groq.usage)) reports.answer.push(groq.usage);
  for (const key of USAGE_KEYS) if (isPresent(answer[key])) reports.answer.push(answer[key]);
  if (isRecord(meta) && isRecord(meta.billed_units)) reports.answer.push(meta.billed_units);
  const embedded = embeddedTokens(answer);
  if (embedded > 0) reports.answer.push({ prompt_tokens: embedded, total_tokens: embedded });
  if (isPresent(prompt_eval_count ?? eval_count))
    reports.metrics.push({ prompt_eval_count, eval_count });
  for (const key of METRICS_KEYS) if (isRecord(answer[key])) reports.metrics.push(answer[key]);

  for (const choice of recordsOf(answer.choices).slice(0, CHOICES_MAX)) {
    const own = choice.usage ?? (isRecord(choice.delta) ? choice.delta.usage : undefined);
    if (isPresent(own)) reports.choices.push([slotOf(choice.index), own]);
  }
  if (isRecord(tools)) reports.tools = tools;
  for (const tool of recordsOf(isRecord(tools) && Object.values(tools))) reports.extras.push(tool);
  for (const iteration of recordsOf(usage && valueAt(usage, "/iterations")))
    if (!COUNTED_ITERATIONS.has(iteration.type)) reports.extras.push(iteration);
  reports.hasError ||= Boolean(answer.error);
}

/**
 * Finds the usage reports in a JSON value. It looks only where servers put usage, and never in what
 * a model or a caller wrote.
 */
export function findReports(json: JsonRecord): Reports {
  const reports: Reports = { answer: [], choices: [], metrics: [], extras: [], hasError: false };
  for (const key of ENVELOPES) {
    const answer = json[key];
    if (isRecord(answer)) addReports(reports, answer);
  }
  addReports(reports, json);
  return reports;
}
