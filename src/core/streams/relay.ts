import type { StreamFormat } from "../../lib/http/head.ts";
import type { Share } from "../../lib/util/byte-budget.ts";
import type { ObservedUsage } from "../cost/observed-usage.ts";
import { STREAMS } from "../metrics/catalog.ts";
import { observe } from "../metrics/metric.ts";
import type { ChunkReader } from "./chunk-reader.ts";
import type { StreamFailure } from "./failure.ts";
import type { StreamOptions } from "./options.ts";
import { Outbox, type Pack } from "./outbox.ts";
import { Pipeline, type Inspector, type StreamReport } from "./pipeline.ts";

export interface RelaySetup {
  readonly format: StreamFormat;
  readonly options: StreamOptions;
  readonly inspector: Inspector;
  readonly share: Share;
}

/** Where a relay's events go. */
export interface Sink {
  readonly pack: Pack;
  /** Resolves when the bytes have been taken. If it rejects, the relay closes. */
  write(bytes: Uint8Array, isPartial: boolean): Promise<void>;
}

export type RelayFigures = Record<
  "eventsIn" | "eventsOut" | "bufferedBytes" | "bufferBytes",
  number
>;

/** Runs a pipeline between an upstream's body and a sink, with backpressure. Call `read`, then `drain`. */
export class Relay {
  readonly #reader: ChunkReader;
  readonly #sink: Sink;
  readonly #bufferBytes: number;
  readonly #share: Share;
  readonly #pipeline: Pipeline;
  /** Gone once nobody listens. */
  #outbox: Outbox | undefined;
  /** The size of the write that the sink has yet to take. */
  #writingBytes = 0;
  #writingSinceMs: number | undefined;
  #wake: (() => void) | undefined;
  /** The time, read once for all the events of a chunk. */
  #nowMs = 0;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #timerDueMs = Infinity;
  #isClosed = false;

  constructor(reader: ChunkReader, sink: Sink, { format, options, inspector, share }: RelaySetup) {
    this.#reader = reader;
    this.#sink = sink;
    this.#outbox = new Outbox(sink.pack);
    this.#bufferBytes = options.bufferBytes;
    this.#share = share;
    this.#pipeline = new Pipeline(format, options, inspector, (bytes, isPartial) =>
      this.#outbox?.add(bytes, this.#nowMs, isPartial),
    );
  }

  /** Relays until the body ends, the stream fails or the relay closes. Rejects if the body breaks. */
  async read(): Promise<void> {
    const pipeline = this.#pipeline;
    while (!pipeline.failure && !this.#isClosed && (await this.#readChunk())) {
      if (!this.#outbox && this.hasFinalUsage) return;
      if (!this.#resizeShare()) pipeline.passUnfinished();
      this.#flush();
      while (this.#writingBytes > 0 && !this.#mayReadAhead()) await this.#written();
      if (!this.#resizeShare()) pipeline.failure ??= "overloaded";
    }
  }

  /** Ends the pipeline, and resolves when the sink has taken all that was left. */
  async drain(): Promise<void> {
    this.#pipeline.finish(this.#readClock());
    this.#flush();
    while (this.#writingBytes > 0) await this.#written();
  }

  observedUsage(): ObservedUsage {
    return this.#pipeline.observedUsage();
  }

  get hasFinalUsage(): boolean {
    return this.observedUsage().isUsageFinal === true;
  }

  report(): StreamReport {
    this.#pipeline.measures.bufferedBytes = this.#bufferedBytes;
    return this.#pipeline.report();
  }

  figures(): RelayFigures {
    const { eventsIn, eventsOut } = this.report();
    const bufferedBytes = this.#bufferedBytes;
    return { eventsIn, eventsOut, bufferedBytes, bufferBytes: this.#bufferBytes };
  }

  /** Reads no more, and ends the stream with an error once what is buffered has gone. */
  fail(failure: StreamFailure): void {
    this.#pipeline.failure ??= failure;
    this.#reader.cancel().catch(() => {});
  }

  /** Keeps the share of a quiet stream from expiring, and says what it has seen so far. */
  renew(): StreamReport {
    this.#readClock();
    this.#resizeShare();
    return this.report();
  }

  /** Drops what is buffered and sends no more. `read` goes on until the model's usage has come. */
  mute(): void {
    this.#outbox = undefined;
    this.#writingBytes = 0;
    clearTimeout(this.#timer ?? null);
    this.#resizeShare();
    this.#wake?.();
  }

  close(): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    this.mute();
    this.#share.release();
    this.#reader.cancel().catch(() => {});
  }

  get #backlogBytes(): number {
    return (this.#outbox?.bytes ?? 0) + this.#writingBytes;
  }

  get #bufferedBytes(): number {
    return this.#pipeline.bufferedBytes + this.#backlogBytes;
  }

  /**
   * Reads one chunk, or returns false at the end. A function of its own, as a loop that waits would
   * keep its last chunk.
   */
  async #readChunk(): Promise<boolean> {
    try {
      const next = await this.#reader.read();
      if (!next.done) this.#pipeline.push(next.value, this.#readClock());
      return !next.done;
    } catch (error) {
      // Cancelling fails the read that is pending.
      if (!this.#pipeline.failure) throw error;
      return false;
    }
  }

  #readClock(): number {
    return (this.#nowMs = Date.now());
  }

  /** Resolves when the sink takes its write, or is no longer waited for. */
  #written(): Promise<void> {
    return new Promise((resolve) => (this.#wake = resolve));
  }

  #mayReadAhead(): boolean {
    const isAccounted = this.#resizeShare();
    return isAccounted && this.#backlogBytes < this.#bufferBytes && this.#share.hasSpareRoom();
  }

  #resizeShare(): boolean {
    if (this.#isClosed) return true;
    const { measures } = this.#pipeline;
    measures.bufferPeakBytes = Math.max(measures.bufferPeakBytes, this.#bufferedBytes);
    return this.#share.resize(this.#bufferedBytes, this.#nowMs);
  }

  #flush(): void {
    const outbox = this.#outbox;
    if (!outbox) return;
    const backlog = { bytes: this.#backlogBytes, sinceMs: this.#writingSinceMs ?? outbox.sinceMs };
    this.#pipeline.noteBacklog(backlog, this.#nowMs);
    this.#armTimer();
    const next = this.#writingBytes === 0 ? outbox.take() : undefined;
    if (!next) return;
    this.#writingSinceMs = next.sinceMs;
    this.#writingBytes = next.bytes.length;
    this.#sink.write(next.bytes, next.isPartial).then(this.#onWritten, this.#onSinkFailed);
  }

  readonly #onWritten = (): void => {
    const waitMs = Math.max(0, this.#readClock() - (this.#writingSinceMs ?? Infinity));
    observe(STREAMS.bufferWait, this.#pipeline.measures.bufferWait, waitMs / 1000);
    this.#writingBytes = 0;
    this.#writingSinceMs = undefined;
    this.#flush();
    this.#resizeShare();
    this.#wake?.();
    this.#wake = undefined;
  };

  readonly #onSinkFailed = (): void => this.close();

  #armTimer(): void {
    const dueMs = this.#pipeline.nextDueMs;
    if (dueMs === undefined || dueMs >= this.#timerDueMs) return;
    clearTimeout(this.#timer ?? null);
    this.#timerDueMs = dueMs;
    this.#timer = setTimeout(() => {
      this.#timerDueMs = Infinity;
      this.#pipeline.tick(this.#readClock());
      this.#flush();
    }, dueMs - Date.now());
  }
}
