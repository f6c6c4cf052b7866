import type { ChunkReader } from "../../core/streams/chunk-reader.ts";
import { Pieces } from "../../lib/util/bytes.ts";

const GATHER_MS = 2;
const GATHER_BYTES = 32 * 1024;
/** This many small writes in a row, within that time, make a burst. */
const BURST_WRITES = 3;

/**
 * Feeds an upstream's body to the relay, and judges the upstream on the way. The relay could not
 * tell a broken upstream from a departed client, so what it gets always ends cleanly.
 */
export class UpstreamFeed {
  readonly readable: ReadableStream<Uint8Array>;
  isBroken = false;
  readonly #reader: ChunkReader;
  readonly #writer: WritableStreamDefaultWriter<Uint8Array>;
  readonly #gathered = new Pieces();
  #sending: Promise<void> | undefined;
  #endGathering: (() => void) | undefined;
  #sentAtMs = 0;
  #quickWrites = 0;

  constructor(reader: ChunkReader) {
    const { readable, writable } = new IdentityTransformStream();
    this.readable = readable;
    this.#reader = reader;
    this.#writer = writable.getWriter();
    this.#run().catch(() => this.stop());
  }

  /** A handler in the same Worker has no connection whose end would tell it. */
  stop(): void {
    this.#reader.cancel().catch(() => {});
  }

  async #run(): Promise<void> {
    try {
      while (await this.#readChunk()) {
        if (!this.#sending && this.#gathered.length > 0)
          (this.#sending = this.#send()).catch(() => {});
        if (this.#gathered.length < GATHER_BYTES) continue;
        this.#endGathering?.();
        await this.#sending;
      }
    } catch {
      this.isBroken = true;
    }
    this.#endGathering?.();
    await this.#sending;
    await this.#writer.close();
  }

  /** False at the end. A function of its own, as a loop that waits would keep its last chunk. */
  async #readChunk(): Promise<boolean> {
    const next = await this.#reader.read();
    if (!next.done) this.#gathered.add(next.value);
    return !next.done;
  }

  /** Each write is an RPC message. A lone chunk goes at once; a burst of small ones shares a few. */
  async #send(): Promise<void> {
    while (this.#gathered.length > 0) {
      this.#quickWrites = Date.now() - this.#sentAtMs < GATHER_MS ? this.#quickWrites + 1 : 0;
      if (this.#quickWrites >= BURST_WRITES && this.#gathered.length < GATHER_BYTES)
        await this.#gather();
      await this.#writer.write(this.#gathered.take());
      this.#sentAtMs = Date.now();
    }
    this.#sending = undefined;
  }

  async #gather(): Promise<void> {
    const { promise, resolve } = Promise.withResolvers<void>();
    const timer = setTimeout((this.#endGathering = resolve), GATHER_MS);
    await promise;
    clearTimeout(timer);
  }
}
