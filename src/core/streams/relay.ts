import type { StreamFormat } from "../../lib/http/head.ts";
import type { Share } from "../../lib/util/byte-budget.ts";
import { STREAMS } from "../metrics/catalog.ts";
import { observe } from "../metrics/metric.ts";
import { readInChunks, type ChunkReader } from "./chunk-reader.ts";
import type { StreamFailure } from "./failure.ts";
import { reportFrame } from "./frames.ts";
import type { StreamOptions } from "./options.ts";
import { Outbox } from "./outbox.ts";
import { Pipeline, type Inspector, type StreamReport } from "./pipeline.ts";

export interface RelaySetup {
  readonly format: StreamFormat;
  readonly options: StreamOptions;
  readonly inspector: Inspector;
  readonly share: Share;
}

/** Runs a pipeline between an upstream body and a stream of frames, with backpressure. */
export class Relay {
  readonly frames: ReadableStream<Uint8Array>;
  readonly #reader: ChunkReader;
  readonly #writer: WritableStreamDefaultWriter<Uint8Array>;
  readonly #bufferBytes: number;
  readonly #share: Share;
  readonly #outbox = new Outbox();
  readonly #pipeline: Pipeline;
  /** Resolves when the frame that is being written has been taken. */
  #writing: Promise<void> | undefined;
  #writingBytes = 0;
  #writingSinceMs: number | undefined;
  /** The time, read once for all the events of a chunk. */
  #nowMs = 0;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #timerDueMs = Infinity;
  #isClosed = false;

  constructor(body: ReadableStream<Uint8Array>, { format, options, inspector, share }: RelaySetup) {
    const { readable, writable } = new IdentityTransformStream();
    this.frames = readable;
    this.#writer = writable.getWriter();
    this.#reader = readInChunks(body);
    this.#bufferBytes = options.bufferBytes;
    this.#share = share;
    this.#pipeline = new Pipeline(format, options, inspector, (bytes) =>
      this.#outbox.add(bytes, this.#nowMs),
    );
    // Whichever side failed, the Worker knows: it sees the upstream, the client and a missing report.
    void this.#run()
      .catch(() => {})
      .finally(() => this.close());
  }

  report(): StreamReport {
    this.#pipeline.measures.bufferedBytes = this.#bufferedBytes;
    return this.#pipeline.report();
  }

  figures(): Record<"eventsIn" | "eventsOut" | "bufferedBytes" | "bufferBytes", number> {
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
    this.#resizeShare();
    return this.report();
  }

  close(): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    clearTimeout(this.#timer ?? null);
    this.#share.release();
    this.#reader.cancel().catch(() => {});
    this.#writer.abort().catch(() => {});
  }

  get #bufferedBytes(): number {
    return this.#pipeline.bufferedBytes + this.#outbox.bytes + this.#writingBytes;
  }

  async #run(): Promise<void> {
    while (!this.#pipeline.failure && !this.#isClosed && (await this.#readChunk())) {
      this.#flush();
      while (this.#writing && !this.#mayReadAhead()) await this.#writing;
      if (!this.#resizeShare()) this.#pipeline.failure ??= "overloaded";
    }

    this.#pipeline.finish(this.#readClock());
    this.#flush();
    while (this.#writing) await this.#writing;
    await this.#writer.write(reportFrame(this.report()));
    await this.#writer.close();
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

  #mayReadAhead(): boolean {
    const isAccounted = this.#resizeShare();
    if (!isAccounted || this.#outbox.bytes + this.#writingBytes >= this.#bufferBytes) return false;
    return this.#share.hasSpareRoom();
  }

  #resizeShare(): boolean {
    if (this.#isClosed) return true;
    const { measures } = this.#pipeline;
    measures.bufferPeakBytes = Math.max(measures.bufferPeakBytes, this.#bufferedBytes);
    return this.#share.resize(this.#bufferedBytes, Date.now());
  }

  #flush(): void {
    if (this.#isClosed) return;
    const backlog = {
      bytes: this.#outbox.bytes + this.#writingBytes,
      sinceMs: this.#writingSinceMs ?? this.#outbox.sinceMs,
    };
    this.#pipeline.noteBacklog(backlog, this.#readClock());
    this.#armTimer();
    if (this.#writing) return;
    this.#writingSinceMs = this.#outbox.sinceMs;
    const frame = this.#outbox.take();
    if (!frame) return;
    this.#writingBytes = frame.length;
    this.#writing = this.#writer
      .write(frame)
      .catch(() => this.close())
      .then(() => {
        const waitMs = Math.max(0, this.#readClock() - (this.#writingSinceMs ?? Infinity));
        observe(STREAMS.bufferWait, this.#pipeline.measures.bufferWait, waitMs / 1000);
        this.#writing = undefined;
        this.#writingBytes = 0;
        this.#writingSinceMs = undefined;
        this.#flush();
        this.#resizeShare();
      });
  }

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
