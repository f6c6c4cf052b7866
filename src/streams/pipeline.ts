import { mergeEvidence, type Evidence } from "../budget/evidence.ts";
import { readUsageReport, USAGE_COMMENT } from "../budget/usage-report.ts";
import type { StreamFormat } from "../http/head.ts";
import { parseJson } from "../http/json.ts";
import { toText } from "./bytes.ts";
import { Conflator } from "./conflator.ts";
import { readEvent, withoutId, withoutLines, type StreamEvent } from "./event.ts";
import type { StreamFailure } from "./failure.ts";
import { Framer, type Block } from "./framing.ts";
import type { StreamOptions } from "./options.ts";
import type { Progress, Verdict } from "./rules.ts";

/** What a protocol has learnt from a stream by its end. */
export interface Findings {
  /** The JSON-RPC requests that were answered. */
  readonly answered?: readonly (string | number)[];
  readonly evidence?: Evidence;
}

/** A protocol's view of one stream. */
export interface Inspector {
  /** With `bytes`, those are sent in the event's place. */
  inspect(event: StreamEvent): (Verdict & { readonly bytes?: Uint8Array }) | { kind: "hidden" };
  /** Whether the stream is complete if it closes now, on `rest`. By default, that must be empty. */
  mayEndOn?(rest: string): boolean;
  findings?(): Findings;
}

export interface StreamReport extends Findings {
  readonly failure: StreamFailure | undefined;
  readonly eventsIn: number;
  readonly eventsOut: number;
  /** Progress that was dropped for being above `max_progress`. */
  readonly oversized: number;
  /** The greatest age of an event that named its birth time, when it was sent. */
  readonly lagMsMax: number | undefined;
}

type Fate = "sent" | "held" | "dropped";

/** Upstream bytes in, the events worth sending out. It has no timers and does no I/O. */
export class Pipeline {
  failure: StreamFailure | undefined;
  readonly #format: StreamFormat;
  readonly #options: StreamOptions;
  readonly #inspector: Inspector;
  readonly #output: (bytes: Uint8Array) => void;
  readonly #framer: Framer;
  readonly #conflator: Conflator;
  readonly #counts = { eventsIn: 0, eventsOut: 0, oversized: 0 };
  #lagMsMax: number | undefined;
  #nowMs = 0;
  #retry: string | undefined;
  #reportedUsage: Evidence = {};
  #isAfterUsageComment = false;
  #lastFate: Fate = "sent";

  constructor(
    format: StreamFormat,
    options: StreamOptions,
    inspector: Inspector,
    output: (bytes: Uint8Array) => void,
  ) {
    this.#format = format;
    this.#options = options;
    this.#inspector = inspector;
    this.#output = output;
    this.#framer = new Framer(format);
    this.#conflator = new Conflator(options, (...event) => this.#send(...event));
  }

  /** The unfinished event and the held progress. */
  get bufferedBytes(): number {
    return this.#framer.pendingBytes + this.#conflator.heldBytes;
  }

  get nextDueMs(): number | undefined {
    return this.#conflator.nextDueMs;
  }

  push(chunk: Uint8Array, nowMs: number): void {
    this.#nowMs = nowMs;
    const { eventBytesMax } = this.#options;
    for (const block of this.#framer.push(chunk)) {
      if (block.bytes.length > eventBytesMax) this.failure ??= "event_too_large";
      if (this.failure) return;
      this.#lastFate = this.#take(block);
    }
    if (this.#framer.pendingBytes > eventBytesMax) this.failure ??= "event_too_large";
  }

  tick(nowMs: number): void {
    this.#nowMs = nowMs;
    this.#conflator.releaseDue(nowMs);
  }

  /** Sends what is held. An event that was cut off is not sent, and makes the stream a failure. */
  finish(nowMs: number): void {
    this.#nowMs = nowMs;
    const rest = this.#framer.finish();
    const text = this.failure ? "" : toText(rest);
    // NDJSON's last line needs no line feed. Only a number could be cut and still parse.
    const last = this.#format === "ndjson" ? parseJson(text) : undefined;
    const isWhole = last !== undefined && typeof last !== "number";
    // Held progress goes first: behind a line without a line feed, nothing could be told apart.
    this.#conflator.releaseAll();
    if (isWhole) this.#take({ kind: "event", bytes: rest });

    const unfinished = isWhole ? "" : text.trim();
    const isComplete = this.#inspector.mayEndOn?.(unfinished) ?? unfinished === "";
    if (!isComplete) this.failure ??= "upstream_broken";
    else if (unfinished !== "") this.#output(rest);
  }

  report(): StreamReport {
    const findings = this.#inspector.findings?.();
    const evidence = mergeEvidence(findings?.evidence ?? {}, this.#reportedUsage);
    return {
      ...findings,
      ...this.#counts,
      evidence,
      failure: this.failure,
      lagMsMax: this.#lagMsMax,
    };
  }

  #take({ kind, bytes }: Block): Fate {
    if (kind === "event")
      return this.#takeEvent(this.#withoutUsage(readEvent(bytes, this.#format)));
    if (kind === "filler") return this.#takeFiller(bytes);
    // The rest of a line end goes where its line went.
    const fate = this.#lastFate;
    if (fate === "held") this.#conflator.extendLatest(bytes);
    if (fate === "sent") this.#output(bytes);
    return fate;
  }

  #takeFiller(bytes: Uint8Array): Fate {
    const line = toText(bytes).trimEnd();
    // The blank line that closes a usage comment goes with it.
    const isClosing = line === "" && this.#isAfterUsageComment;
    this.#isAfterUsageComment = this.#noteUsage(line);
    if (isClosing || this.#isAfterUsageComment) return "dropped";
    this.#output(bytes);
    return "sent";
  }

  /** Returns whether the line was a usage comment, which is for the gateway alone. */
  #noteUsage(line: string): boolean {
    const match = USAGE_COMMENT.exec(line);
    if (match)
      this.#reportedUsage = mergeEvidence(this.#reportedUsage, readUsageReport(match[1] ?? ""));
    return match !== null;
  }

  #withoutUsage(event: StreamEvent): StreamEvent {
    this.#isAfterUsageComment = false;
    if (!event.hasComment) return event;
    return { ...event, bytes: withoutLines(event.bytes, (line) => this.#noteUsage(line)) };
  }

  #takeEvent(event: StreamEvent): Fate {
    this.#counts.eventsIn++;
    const verdict = this.#inspector.inspect(event);
    if (verdict.kind === "hidden") return "dropped";
    const bytes = verdict.bytes ?? event.bytes;
    // A new reconnection time must not be lost with the progress that carries it.
    const setsRetry = event.retry !== undefined && event.retry !== this.#retry;
    if (verdict.kind === "progress" && bytes.length > this.#options.progressBytesMax) {
      this.#counts.oversized++;
      return "dropped";
    }
    this.#retry = event.retry ?? this.#retry;
    if (verdict.kind === "progress") {
      return this.#conflator.pushProgress(bytes, verdict, this.#nowMs, setsRetry) ? "sent" : "held";
    }
    this.#conflator.pushLossless(bytes, verdict);
    return "sent";
  }

  #send(bytes: Uint8Array, isOvertaken: boolean, progress?: Progress): void {
    this.#counts.eventsOut++;
    if (progress?.bornAtMs !== undefined) {
      this.#lagMsMax = Math.max(this.#lagMsMax ?? 0, this.#nowMs - progress.bornAtMs);
    }
    // With its id, an overtaken event would move the client's Last-Event-ID back.
    this.#output(isOvertaken && this.#format === "sse" ? withoutId(bytes) : bytes);
  }
}
