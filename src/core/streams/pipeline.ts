import type { StreamFormat } from "../../lib/http/head.ts";
import { ASSURED_BYTES } from "../../lib/util/byte-budget.ts";
import { detach, toBytes, toText } from "../../lib/util/bytes.ts";
import { parseJson } from "../../lib/util/json.ts";
import { mergeObservedUsage, type ObservedUsage } from "../cost/observed-usage.ts";
import { STREAMS } from "../metrics/catalog.ts";
import { observe } from "../metrics/metric.ts";
import type { Level } from "./degradation.ts";
import { readEvent, withoutId, type StreamEvent } from "./event.ts";
import type { StreamFailure } from "./failure.ts";
import { Framer, type Block } from "./framing.ts";
import type { StreamBacklog } from "./gauge.ts";
import { StreamMeasures } from "./measures.ts";
import type { StreamOptions } from "./options.ts";
import { LOSSLESS, type EventClass, type Replaceable } from "./rules.ts";
import { Throttle, type DegradationNotice } from "./throttle.ts";
import { UsageComments } from "./usage-comments.ts";

/** What a protocol has learnt from a stream by its end. */
export interface Findings {
  /** The JSON-RPC requests that were answered. */
  readonly answered?: readonly (string | number)[];
  readonly evidence?: ObservedUsage;
}

/** A protocol's view of one event that is too large to keep. */
export interface LargeEventReader {
  /** Reads the event's next piece, and returns what to send in its place. */
  read(piece: Uint8Array): Uint8Array;
  /** How much of the event it keeps in memory. */
  keptBytes(): number;
  /** Whether the event is whole if the stream closes now, without the event's ending. */
  isWhole(): boolean;
}

/** Takes bytes for the client. `isPartial` says that they end inside an event. */
export type Output = (bytes: Uint8Array, isPartial?: boolean) => void;

/** A protocol's view of one stream. */
export interface Inspector {
  /** Classifies an event. With `bytes`, those are sent in the event's place. */
  inspect(event: StreamEvent): (EventClass & { readonly bytes?: Uint8Array }) | { kind: "hidden" };
  /**
   * Whether `text` may hold an event that the inspector must see. If not, all of it is lossless. By
   * default, it may.
   */
  isConcerned?(text: string): boolean;
  /** Whether a last event that lacks its ending is whole. By default, only NDJSON's can be. */
  isWhole?(event: StreamEvent): boolean;
  /** Whether the stream is complete if it closes now, on `rest`. By default, that must be empty. */
  mayEndOn?(rest: string): boolean;
  /** Formats a notice as a whole event, in a protocol whose clients can take one from the gateway. */
  formatNotice?(notice: DegradationNotice, format: StreamFormat): string;
  /** Follows an event that passes in pieces. Without this, one that is too large ends the stream. */
  openLargeEvent?(): LargeEventReader;
  findings?(): Findings;
}

export interface StreamReport extends Findings {
  readonly failure: StreamFailure | undefined;
  readonly eventsIn: number;
  readonly eventsOut: number;
  /** How many progress events were dropped for being above `max_progress`. */
  readonly oversized: number;
  /** The greatest age of an event that named its birth time, when it was sent. */
  readonly lagMsMax: number | undefined;
  /** The highest level that the stream reached. */
  readonly degradation: Level;
  /** The stream's running totals. */
  readonly measures: StreamMeasures;
}

/**
 * The blocks from which a chunk is searched once, and its events are parsed only if that finds
 * something.
 */
const BURST_BLOCKS_MIN = 8;
const OWN_CONCERNS = /retry|sluice-usage/i;
const ID_LINE = /[\r\n]id/;
const ID_CHARS_MAX = 256;
/**
 * The greatest lag that is recorded. An upstream may name any birth time, and one absurd figure
 * would spoil a sum for good.
 */
const LAG_MS_MAX = 24 * 3_600_000;

type Fate = "sent" | "held" | "dropped";

/** Turns an upstream's bytes into the events worth sending. It has no timers and does no I/O. */
export class Pipeline {
  failure: StreamFailure | undefined;
  readonly measures = new StreamMeasures();
  readonly #format: StreamFormat;
  readonly #options: StreamOptions;
  readonly #inspector: Inspector;
  readonly #output: Output;
  readonly #framer: Framer;
  readonly #throttle: Throttle;
  readonly #usage = new UsageComments();
  readonly #counts = { eventsIn: 0, eventsOut: 0, oversized: 0 };
  #lagMsMax: number | undefined;
  #nowMs = 0;
  #retry: string | undefined;
  #lastFate: Fate = "sent";
  /** The event that is passing in pieces, and how much of it has gone. */
  #large: { readonly reader: LargeEventReader; bytes: number } | undefined;

  constructor(format: StreamFormat, options: StreamOptions, inspector: Inspector, output: Output) {
    this.#format = format;
    this.#options = options;
    this.#inspector = inspector;
    this.#output = output;
    this.#framer = new Framer(format);
    this.#throttle = new Throttle(
      options,
      (...event) => this.#send(...event),
      (notice) => this.#notify(notice),
    );
  }

  /** The size of the unfinished event and the held ones. */
  get bufferedBytes(): number {
    const keptBytes = this.#large?.reader.keptBytes() ?? 0;
    return this.#framer.pendingBytes + keptBytes + this.#throttle.conflator.heldBytes;
  }

  get nextDueMs(): number | undefined {
    return this.#throttle.nextDueMs;
  }

  push(chunk: Uint8Array, nowMs: number): void {
    this.#nowMs = nowMs;
    this.#throttle.review(nowMs);
    const { eventBytesMax } = this.#options;
    const blocks = this.#framer.push(chunk);
    const burst = blocks.length >= BURST_BLOCKS_MIN ? toText(chunk) : undefined;
    const isPlain = burst !== undefined && this.#isPlain(burst);
    const lastWithId = isPlain && ID_LINE.test(burst) ? this.#findLastWithId(blocks) : undefined;
    for (const block of blocks) {
      if (block.bytes.length > eventBytesMax && !this.#inspector.openLargeEvent)
        this.failure ??= "event_too_large";
      if (this.failure) return;
      // The first may have begun in an earlier chunk, and the latest id must be noted.
      const isInner = block !== blocks[0] && block !== lastWithId;
      if (this.#large) this.#sendPiece(block.bytes, block.kind === "tail");
      else if (isPlain && isInner && block.kind === "event" && this.#lastFate === "sent")
        this.#passOn(block.bytes);
      else this.#lastFate = this.#take(block);
    }
    if (!this.#large && this.#framer.pendingBytes <= eventBytesMax) return;
    if (this.#inspector.openLargeEvent) this.passUnfinished();
    else this.failure ??= "event_too_large";
  }

  /**
   * Sends the unfinished event on as it comes, if the protocol allows that. A small one is always
   * kept, as it may have to be hidden.
   */
  passUnfinished(): void {
    if (!this.#large) {
      const isLarge = this.#framer.pendingBytes > ASSURED_BYTES;
      const reader = isLarge ? this.#inspector.openLargeEvent?.() : undefined;
      if (!reader) return;
      this.#large = { reader, bytes: 0 };
    }
    this.#sendPiece(this.#framer.takePending(), true);
  }

  tick(nowMs: number): void {
    this.#nowMs = nowMs;
    this.#throttle.tick(nowMs);
  }

  noteBacklog(backlog: StreamBacklog, nowMs: number): void {
    this.#nowMs = nowMs;
    this.#throttle.noteBacklog(backlog, nowMs);
  }

  /** Sends what is held. An event that was cut off is not sent, and makes the stream a failure. */
  finish(nowMs: number): void {
    this.#nowMs = nowMs;
    if (this.#large) {
      const isComplete = this.#large.reader.isWhole() && this.#inspector.mayEndOn?.("") !== false;
      if (isComplete) this.#sendPiece(new Uint8Array(), false);
      else this.failure ??= "upstream_broken";
      return;
    }
    const rest = this.#framer.finish();
    const text = this.failure ? "" : toText(rest);
    // NDJSON's last line needs no line feed. Only a number could be cut and still parse.
    const last = this.#format === "ndjson" ? parseJson(text) : undefined;
    const isWhole =
      (last !== undefined && typeof last !== "number") ||
      (text !== "" && this.#inspector.isWhole?.(readEvent(rest, this.#format)) === true);
    // What is held goes first: behind a line without a line feed, nothing could be told apart.
    this.#throttle.finish(nowMs);
    const isSent = isWhole && this.#take({ kind: "event", bytes: rest }) === "sent";

    const unfinished = isWhole ? "" : text.trim();
    const isComplete = this.#inspector.mayEndOn?.(unfinished) ?? unfinished === "";
    if (!isComplete) this.failure ??= "upstream_broken";
    else if (unfinished !== "") this.#output(rest);
    // The error that follows must be an event of its own.
    if (!isComplete && isSent && this.#format === "sse")
      this.#output(toBytes(text.endsWith("\n") ? "\n" : "\n\n"));
  }

  observedUsage(): ObservedUsage {
    return mergeObservedUsage(this.#inspector.findings?.().evidence ?? {}, this.#usage.observed);
  }

  report(): StreamReport {
    this.measures.level = this.#throttle.level;
    this.measures.conflated = this.#throttle.conflator.conflated;
    return {
      ...this.#inspector.findings?.(),
      ...this.#counts,
      evidence: this.observedUsage(),
      failure: this.failure,
      lagMsMax: this.#lagMsMax,
      degradation: this.#throttle.levelMax,
      measures: structuredClone(this.measures),
    };
  }

  #isPlain(text: string): boolean {
    return this.#inspector.isConcerned?.(text) === false && !OWN_CONCERNS.test(text);
  }

  #findLastWithId(blocks: readonly Block[]): Block | undefined {
    return blocks.findLast(
      ({ kind, bytes }) => kind === "event" && readEvent(bytes, this.#format).id !== undefined,
    );
  }

  #passOn(event: Uint8Array): void {
    this.#counts.eventsIn++;
    observe(STREAMS.eventBytes, this.measures.eventBytes, event.length);
    this.#throttle.push(event, LOSSLESS, this.#nowMs, false);
  }

  #sendPiece(piece: Uint8Array, isPartial: boolean): void {
    const large = this.#large;
    if (!large) return;
    large.bytes += piece.length;
    this.#output(large.reader.read(piece), isPartial);
    if (isPartial) return;
    this.#large = undefined;
    this.#lastFate = "sent";
    this.#counts.eventsIn++;
    this.#counts.eventsOut++;
    observe(STREAMS.eventBytes, this.measures.eventBytes, large.bytes);
  }

  #take({ kind, bytes }: Block): Fate {
    if (kind === "event") return this.#takeEvent(this.#usage.strip(readEvent(bytes, this.#format)));
    if (kind === "filler") return this.#takeFiller(bytes);
    // The rest of a line end goes where its line went.
    const fate = this.#lastFate;
    if (fate === "held") this.#throttle.conflator.extendLatest(bytes);
    if (fate === "sent") this.#output(bytes);
    return fate;
  }

  #takeFiller(bytes: Uint8Array): Fate {
    if (this.#usage.takeFiller(bytes)) return "dropped";
    this.#output(bytes);
    return "sent";
  }

  #takeEvent(event: StreamEvent): Fate {
    this.#counts.eventsIn++;
    const eventClass = this.#inspector.inspect(event);
    observe(STREAMS.eventBytes, this.measures.eventBytes, event.bytes.length);
    if (event.isUnparsable) this.measures.unparsable++;
    if (eventClass.kind === "hidden") return "dropped";
    const bytes = eventClass.bytes ?? event.bytes;
    // A new reconnection time must not be lost with the progress that carries it.
    const setsRetry = event.retry !== undefined && event.retry !== this.#retry;
    if (eventClass.kind === "progress" && bytes.length > this.#options.progressBytesMax) {
      this.#counts.oversized++;
      return "dropped";
    }
    this.#retry = event.retry ?? this.#retry;
    if (!this.#throttle.push(bytes, eventClass, this.#nowMs, setsRetry)) return "held";
    this.#noteSentId(event);
    return "sent";
  }

  #noteSentId({ id, bytes }: StreamEvent): void {
    if (id === undefined) return;
    // A part of a string keeps all of it in memory.
    this.measures.lastEventId =
      bytes.length > ID_CHARS_MAX ? detach(id.slice(0, ID_CHARS_MAX)) : id;
  }

  #notify(notice: DegradationNotice): void {
    const text = this.#inspector.formatNotice?.(notice, this.#format);
    if (text !== undefined) this.#output(toBytes(text));
  }

  #send(bytes: Uint8Array, isOvertaken: boolean, event?: Replaceable): void {
    this.#counts.eventsOut++;
    if (event?.bornAtMs !== undefined) {
      const lagMs = Math.min(Math.max(0, this.#nowMs - event.bornAtMs), LAG_MS_MAX);
      this.#lagMsMax = Math.max(this.#lagMsMax ?? 0, lagMs);
      observe(STREAMS.lag, this.measures.lag, lagMs / 1000);
    }
    if (event && !isOvertaken) this.#noteSentId(readEvent(bytes, this.#format));
    // With its id, an overtaken event would move the client's Last-Event-ID back.
    this.#output(isOvertaken && this.#format === "sse" ? withoutId(bytes) : bytes);
  }
}
