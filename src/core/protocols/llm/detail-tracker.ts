import { isRecord, type JsonRecord } from "../../../lib/util/json.ts";
import { NAME_CHARS_MAX } from "../../../lib/util/names.ts";
import { totalTokens } from "../../cost/money.ts";
import {
  FEES,
  tierOf,
  type Counts,
  type Fee,
  type Part,
  type Tokens,
  type UsageDetails,
} from "../../cost/usage-details.ts";
import { toCount } from "./counts.ts";
import { words } from "./grammar.ts";
import { recordsIn } from "./made-ids.ts";
import type { Reports } from "./usage-reports.ts";

type Tally = Partial<Record<Part | Fee, number>>;
type Use = Fee | "images";
const USES: readonly Use[] = [...FEES, "images"];

/** The most uses of a tool that one answer can report. A larger figure is an error. */
export const TOOL_USES_MAX = 10_000;

const within = (groups: string, key: string): string[] =>
  words(groups).map((group) => `${group}.${key}`);
const INPUT = "prompt_tokens_details input_tokens_details input_token_details";
const OUTPUT = "completion_tokens_details output_tokens_details output_token_details";

/** Where a report keeps each figure. The input's figures count what was cached too. */
const SPELLINGS: [Part | Fee, string[]][] = [
  ["hourCacheWrite", ["cache_creation.ephemeral_1h_input_tokens"]],
  ["audioInput", within(INPUT, "audio_tokens")],
  ["imageInput", within(INPUT, "image_tokens")],
  ["videoInput", within(INPUT, "video_tokens")],
  ["audioCached", within(INPUT, "cached_tokens_details.audio_tokens")],
  ["imageCached", within(INPUT, "cached_tokens_details.image_tokens")],
  ["audioOutput", within(OUTPUT, "audio_tokens")],
  ["imageOutput", within(OUTPUT, "image_tokens")],
  ["reasoning", [...within(OUTPUT, "reasoning_tokens"), "reasoning_tokens"]],
  ["citations", ["citation_tokens"]],
  [
    "webSearch",
    words(`server_tool_use.web_search_requests server_tool_use_details.web_search_requests
      server_side_tool_usage_details.web_search_calls num_search_queries web_search.num_requests`),
  ],
  ["fileSearch", ["server_side_tool_usage_details.file_search_calls"]],
];
const PATHS = SPELLINGS.flatMap(([name, paths]) =>
  paths.map((path) => ({ name, keys: path.split(".") })),
);

const modalities = (parts: Record<string, Part>): Map<unknown, Part> =>
  new Map(Object.entries(parts));
const PROMPT_MODALITIES = modalities({
  AUDIO: "audioInput",
  IMAGE: "imageInput",
  DOCUMENT: "imageInput",
  VIDEO: "videoInput",
});
/** Gemini's lists of tokens by modality. */
const MODALITY_LISTS = Object.entries({
  promptTokensDetails: PROMPT_MODALITIES,
  toolUsePromptTokensDetails: PROMPT_MODALITIES,
  cacheTokensDetails: modalities({
    AUDIO: "audioCached",
    IMAGE: "imageCached",
    DOCUMENT: "imageCached",
  }),
  candidatesTokensDetails: modalities({
    AUDIO: "audioOutput",
    IMAGE: "imageOutput",
    VIDEO: "videoOutput",
  }),
});

const sum = (a: number, b: number): number => a + b;

/** Reads the parts and the tools' uses in one usage report. */
function readDetails(report: unknown, onBadFigure: () => void): Counts {
  const tally: Tally = {};
  if (!isRecord(report)) return tally;
  const read = (
    name: Part | Fee,
    figure: unknown,
    combine: (a: number, b: number) => number,
  ): void => {
    if (figure === undefined || figure === null) return;
    const count = toCount(figure);
    const isAbsurd = FEES.some((fee) => fee === name) && (count ?? 0) > TOOL_USES_MAX;
    if (count === undefined || isAbsurd) onBadFigure();
    else tally[name] = combine(tally[name] ?? 0, count);
  };
  for (const { name, keys } of PATHS) {
    const figure = keys.reduce<unknown>((at, key) => (isRecord(at) ? at[key] : undefined), report);
    read(name, figure, Math.max);
  }
  for (const [key, parts] of MODALITY_LISTS) {
    for (const { modality, tokenCount } of recordsIn(report[key])) {
      const part = parts.get(modality);
      if (part) read(part, tokenCount, sum);
    }
  }
  return tally;
}

const NAMES = [...new Set([...SPELLINGS.map(([name]) => name), "videoOutput" as const])];

/** Combines two sets of counts, figure by figure. */
function combineCounts(a: Counts, b: Counts, by: (x: number, y: number) => number): Counts {
  const tally: Tally = { ...a };
  for (const name of NAMES) {
    const count = b[name];
    if (count !== undefined) tally[name] = by(a[name] ?? 0, count);
  }
  return tally;
}

/** Takes what was cached out of the input's parts, so that no token is in two. */
function withoutCached(counts: Counts): Counts {
  const { audioInput, imageInput, audioCached = 0, imageCached = 0 } = counts;
  return {
    ...counts,
    ...(audioInput && { audioInput: Math.max(0, audioInput - audioCached) }),
    ...(imageInput && { imageInput: Math.max(0, imageInput - imageCached) }),
  };
}

/** The billed use that an item of an answer records. Opening a page that was found is free. */
function useIn({ type, status, action, content }: JsonRecord): Use | undefined {
  if (status === "failed") return undefined;
  if (type === "web_search_call")
    return !isRecord(action) || action.type === "search" ? "webSearch" : undefined;
  if (type === "web_search_tool_result") return Array.isArray(content) ? "webSearch" : undefined;
  if (type === "file_search_call") return "fileSearch";
  return type === "image_generation_call" ? "images" : undefined;
}

function groundedSearches({ groundingMetadata: grounding }: JsonRecord): number {
  const queries = isRecord(grounding) ? grounding.webSearchQueries : undefined;
  return Array.isArray(queries) ? new Set(queries.filter(Boolean)).size : 0;
}

/** Follows one response for what its price depends on, besides the four kinds of token. */
export class DetailTracker {
  readonly #onBadFigure: () => void;
  /** The highest figures reported for the answer itself, and for the work that is billed on top. */
  #answer: Counts = {};
  #extras: Counts = {};
  #imageTool: UsageDetails["imageTool"];
  #tier: string | undefined;
  /** The uses in a stream's single events, and the most that any whole answer has listed. */
  readonly #streamed = { webSearch: 0, fileSearch: 0, images: 0 };
  readonly #listed = { ...this.#streamed };

  constructor(onBadFigure: () => void) {
    this.#onBadFigure = onBadFigure;
  }

  note(json: JsonRecord, reports: Reports): void {
    this.#noteReports(reports);
    const answer = [json.response, json.message].find(isRecord) ?? json;
    this.#noteTier(answer);

    const item = json.type === "response.output_item.done" ? json.item : json.content_block;
    const streamed = isRecord(item) && useIn(item);
    if (streamed) this.#streamed[streamed]++;
    if (!answer.output && !answer.candidates) return;

    const listed = { webSearch: 0, fileSearch: 0, images: 0 };
    for (const use of recordsIn(answer.output).map(useIn)) if (use) listed[use]++;
    for (const candidate of recordsIn(answer.candidates))
      listed.webSearch += groundedSearches(candidate);
    for (const use of USES) this.#listed[use] = Math.max(this.#listed[use], listed[use]);
  }

  noteImageTool(tokens: Tokens, report: unknown): void {
    const counts = withoutCached(readDetails(report, this.#onBadFigure));
    if (totalTokens(tokens) > 0) this.#imageTool = { tokens, counts };
  }

  /** The uses that the answer shows count only where the provider reports none. */
  read(): UsageDetails {
    const counts = withoutCached(combineCounts(this.#answer, this.#extras, sum));
    const uses: Partial<Record<Use, number>> = {};
    for (const use of USES) {
      const seen = Math.min(Math.max(this.#streamed[use], this.#listed[use]), TOOL_USES_MAX);
      if (seen > 0 && (use === "images" || !counts[use])) uses[use] = seen;
    }
    return { ...counts, ...uses, tier: this.#tier, imageTool: this.#imageTool };
  }

  #noteReports({ answer, extras, tools }: Reports): void {
    const read = (report: unknown): Counts => readDetails(report, this.#onBadFigure);
    for (const report of tools ? [...answer, tools] : answer)
      this.#answer = combineCounts(this.#answer, read(report), Math.max);
    if (extras.length === 0) return;
    const billed = extras.filter((it) => it !== tools?.image_gen).map(read);
    const total = billed.reduce((a, b) => combineCounts(a, b, sum), {});
    this.#extras = combineCounts(this.#extras, total, Math.max);
  }

  /** Anthropic's `usage.service_tier` is left out: it says `standard` of a fast answer too. */
  #noteTier({ service_tier, usage, usageMetadata: google }: JsonRecord): void {
    const name =
      service_tier ??
      (isRecord(google) ? (google.trafficType ?? google.serviceTier) : undefined) ??
      (isRecord(usage) ? usage.speed : undefined);
    if (typeof name === "string" && name.length <= NAME_CHARS_MAX)
      this.#tier = tierOf(name) ?? this.#tier;
  }
}
