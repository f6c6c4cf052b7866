import { readInChunks } from "./chunk-reader.ts";
import { packInFrame, reportFrame } from "./frames.ts";
import { Relay, type RelaySetup } from "./relay.ts";

/** A relay in a tenant's object. It runs by itself, and gives its events and then its report as frames. */
export class FramedRelay extends Relay {
  readonly frames: ReadableStream<Uint8Array>;
  readonly #writer: WritableStreamDefaultWriter<Uint8Array>;

  constructor(body: ReadableStream<Uint8Array>, setup: RelaySetup) {
    const { readable, writable } = new IdentityTransformStream();
    const writer = writable.getWriter();
    super(readInChunks(body), { pack: packInFrame, write: (bytes) => writer.write(bytes) }, setup);
    this.frames = readable;
    this.#writer = writer;
    // Whichever side failed, the Worker knows: it sees the upstream, the client and a missing report.
    void this.#run()
      .catch(() => {})
      .finally(() => this.close());
  }

  override close(): void {
    super.close();
    this.#writer.abort().catch(() => {});
  }

  async #run(): Promise<void> {
    await this.read();
    await this.drain();
    await this.#writer.write(reportFrame(this.report()));
    await this.#writer.close();
  }
}
