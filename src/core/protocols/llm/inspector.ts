import { JSON_DEPTH_MAX } from "../../../lib/http/json-body.ts";
import { toText } from "../../../lib/util/bytes.ts";
import { isRecord, parseJson, type JsonRecord } from "../../../lib/util/json.ts";
import { readEvent, type StreamEvent } from "../../streams/event.ts";
import type { Findings, Inspector, LargeEventReader } from "../../streams/pipeline.ts";
import { LOSSLESS } from "../../streams/rules.ts";
import type { IdSink } from "../protocol.ts";
import { CHOICES_MAX } from "./caps.ts";
import { estimateTokens } from "./estimate.ts";
import { JsonScanner } from "./json-scanner.ts";
import { madeIdsIn, type IdGrammar } from "./made-ids.ts";
import { redactErrorEvent, redactErrorStart } from "./provider-error.ts";
import { ENVELOPES, mergeShapes, REPORTS_SHAPE, slotOf, type Shape } from "./usage-reports.ts";
import { UsageTracker } from "./usage-tracker.ts";

/** What one event of a stream says, apart from its usage. */
export interface EventSummary {
  /** The part that holds newly generated text. */
  readonly output?: unknown;
  /** Whether the event opens a part of the answer. */
  readonly beginsPart?: boolean;
  /** Whether the answer is complete. */
  readonly isLast?: boolean;
  /**
   * Whether the answer ends on the provider's own error. An `error` member says so in every
   * protocol.
   */
  readonly isError?: boolean;
  /** The choices that the event is about. The answer is also complete once each has finished. */
  readonly choices?: readonly { readonly index: unknown; readonly isFinished: boolean }[];
  /** Whether the event carries nothing but usage. */
  readonly isUsageOnly?: boolean;
}

/** How one provider's answers are to be read. */
export interface AnswerGrammar {
  /** Whether `input_tokens` leaves out what was read from the cache or written to it. */
  readonly isCacheApart: boolean;
  readonly ids: IdGrammar;
  /** What must be kept of an event, besides its usage and an answer's ids, to read it. */
  readonly eventShape: Shape;
  /** Sums up one event. `type` is the JSON's own, or else the event's name. */
  summarizeEvent(json: JsonRecord, type: unknown): EventSummary;
}

const NOT_OUTPUT = new Set(["role", "type", "id", "data", "signature", "thoughtSignature"]);
const DONE = "[DONE]";
/** The events from which a later request can go on. No usage follows them. */
const FINAL_EVENTS = new Set<unknown>([
  "response.completed",
  "response.incomplete",
  "message_stop",
]);
/** How much of a large event's start is read for its name. */
const NAME_BYTES_MAX = 256;
const DATA_FIELD = /^\s*(?:data:\s*)*/i;
const OTHER_LINE = /^(?:(?:event|id|retry)?:|\s*$)/;

function countOutput(output: unknown, depth = 0): number {
  if (typeof output === "string") return estimateTokens(output);
  if (typeof output !== "object" || output === null || depth > JSON_DEPTH_MAX) return 0;
  let tokens = 0;
  if (Array.isArray(output)) for (const part of output) tokens += countOutput(part, depth + 1);
  else {
    for (const key in output)
      if (!NOT_OUTPUT.has(key)) tokens += countOutput((output as JsonRecord)[key], depth + 1);
  }
  return tokens;
}

function parseData(text: string): unknown {
  const data = text.replace(DATA_FIELD, "").trimEnd();
  return data === DONE ? DONE : parseJson(data);
}

/**
 * The JSON values in an event, with `undefined` for a line that is none. There is one, unless a
 * server sends a list, JSON without `data:`, or events without a blank line between them.
 */
function valuesOf(event: StreamEvent): unknown[] {
  const { json } = event;
  if (json !== undefined) return Array.isArray(json) ? json : [json];
  const text = toText(event.bytes);
  const whole = parseData(text);
  if (whole !== undefined) return [whole].flat();
  const lines = text.split(/[\r\n]+/).filter((line) => !OTHER_LINE.test(line));
  return lines.map(parseData);
}

/** The answer itself, where a platform has wrapped it. */
function unwrap(json: JsonRecord): JsonRecord {
  if (json.type ?? json.choices ?? json.candidates) return json;
  const wrapped = ENVELOPES.map((key) => json[key]).filter(isRecord);
  return wrapped.find((it) => it.choices ?? it.candidates) ?? json;
}

/** All that is read of an event, whether or not an envelope holds its answer. */
function largeEventShape({ ids, eventShape }: AnswerGrammar): Shape {
  const answer = mergeShapes(ids.shape, eventShape);
  const wrapped = Object.fromEntries(ENVELOPES.map((key) => [key, answer]));
  return [answer, wrapped].reduce(mergeShapes, REPORTS_SHAPE);
}

/** Follows an LLM's stream for its usage, its ids and its end. */
export class AnswerInspector implements Inspector {
  readonly #grammar: AnswerGrammar;
  readonly #hidesUsage: boolean;
  readonly #idSink: IdSink | undefined;
  readonly #tracker: UsageTracker;
  readonly #finished = new Map<number, boolean>();
  #isDone = false;
  #hasEnded = false;
  #hasFinalEvent = false;
  #endsOnUsage = false;

  constructor(grammar: AnswerGrammar, hidesUsage: boolean, idSink?: IdSink) {
    this.#idSink = idSink;
    this.#grammar = grammar;
    this.#hidesUsage = hidesUsage;
    this.#tracker = new UsageTracker(grammar.isCacheApart);
  }

  inspect(event: StreamEvent): ReturnType<Inspector["inspect"]> {
    const values = valuesOf(event);
    this.#isDone ||= values.includes(DONE);
    this.#tracker.hasError ||= event.name === "error";
    const summaries = values.filter(isRecord).map((json) => this.#read(json, event.name));
    this.#noteIfComplete();
    const isUsageOnly = values.length === 1 && summaries[0]?.isUsageOnly === true;
    if (this.#hidesUsage && isUsageOnly) return { kind: "hidden" };
    // Google sends an error in the middle of a stream as bare JSON.
    const isBare = event.data === undefined;
    const bytes = redactErrorEvent(isBare ? readEvent(event.bytes, "ndjson") : event);
    return bytes ? { ...LOSSLESS, bytes } : LOSSLESS;
  }

  openLargeEvent(): LargeEventReader {
    let start: { readonly name: string | undefined } | undefined;
    const scanner = new JsonScanner(largeEventShape(this.#grammar), {
      onOutput: (tokens) => this.#tracker.seeOutput(tokens),
      onObject: (kept) => {
        this.#read(kept, start?.name);
        this.#noteIfComplete();
      },
    });
    return {
      read: (piece) => {
        const isFirst = start === undefined;
        start ??= { name: readEvent(piece.subarray(0, NAME_BYTES_MAX), "sse").name };
        this.#tracker.hasError ||= start.name === "error";
        scanner.push(piece);
        return isFirst ? redactErrorStart(piece) : piece;
      },
      keptBytes: () => scanner.keptBytes,
      isWhole: () => scanner.objects > 0 && !scanner.unfinished(),
    };
  }

  isWhole(event: StreamEvent): boolean {
    const last = valuesOf(event).at(-1);
    return last === DONE || isRecord(last);
  }

  /**
   * Whether the answer is complete if it ends on `rest`. The SDKs take any clean close for a
   * finished answer, and read nothing behind `[DONE]`.
   */
  mayEndOn(rest: string): boolean {
    return this.#isDone || (this.#isComplete && rest === "");
  }

  findings(): Findings {
    return { evidence: this.#tracker.observed(this.#isComplete) };
  }

  get #isComplete(): boolean {
    if (this.#isDone || this.#hasEnded || this.#endsOnUsage || this.#tracker.hasError) return true;
    return this.#finished.size > 0 && [...this.#finished.values()].every(Boolean);
  }

  #noteIfComplete(): void {
    if (this.#idSink && this.#isComplete) this.#idSink.save(this.#hasFinalEvent);
  }

  #read(json: JsonRecord, name: string | undefined): EventSummary {
    const tracker = this.#tracker;
    const summary = this.#grammar.summarizeEvent(unwrap(json), json.type ?? name);
    const outputTokens = countOutput(summary.output);
    tracker.seeOutput(outputTokens);
    tracker.note(json);
    this.#idSink?.add(madeIdsIn(this.#grammar.ids, json));
    tracker.hasBegun ||= summary.beginsPart === true;
    tracker.hasError ||= summary.isError === true;
    for (const { index, isFinished } of summary.choices?.slice(0, CHOICES_MAX) ?? []) {
      const slot = slotOf(index);
      this.#finished.set(slot, isFinished || this.#finished.get(slot) === true);
    }
    this.#hasFinalEvent ||= FINAL_EVENTS.has(json.type);
    this.#hasEnded ||= summary.isLast === true;
    // Some servers open with such an event too.
    if (summary.isUsageOnly) this.#endsOnUsage = tracker.hasTokens || this.#finished.size > 0;
    else if (outputTokens > 0) this.#endsOnUsage = false;
    return summary;
  }
}
