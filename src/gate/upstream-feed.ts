import { Pieces } from "../streams/bytes.ts";

const GATHER_MS = 2;
const GATHER_BYTES = 16 * 1024;

/**
 * Feeds an upstream's body to the relay, and judges the upstream on the way. The relay could not
 * tell a broken upstream from a departed client, so what it gets always ends cleanly.
 */
export class UpstreamFeed {
  readonly readable: ReadableStream<Uint8Array>;
  isBroken = false;
  readonly #writer: WritableStreamDefaultWriter<Uint8Array>;
  readonly #gathered = new Pieces();
  #sending: Promise<void> | undefined;

  constructor(body: ReadableStream<Uint8Array>) {
    const { readable, writable } = new IdentityTransformStream();
    this.readable = readable;
    this.#writer = writable.getWriter();
    // Not `pipeTo`: after a pipe has failed, the runtime cannot close its destination.
    this.#read(body)
      .catch(() => (this.isBroken = true))
      .then(() => this.#sending)
      .then(() => this.#writer.close())
      .catch(() => {});
  }

  async #read(body: ReadableStream<Uint8Array>): Promise<void> {
    for await (const chunk of body) {
      this.#gathered.add(chunk);
      if (!this.#sending && this.#gathered.length > 0)
        (this.#sending = this.#send()).catch(() => {});
      if (this.#gathered.length >= GATHER_BYTES) await this.#sending;
    }
  }

  /** Each write is an RPC message. A lone chunk goes at once; a burst of small ones shares a few. */
  async #send(): Promise<void> {
    while (this.#gathered.length > 0) {
      const bytes = this.#gathered.take();
      await this.#writer.write(bytes);
      if (bytes.length < GATHER_BYTES) await scheduler.wait(GATHER_MS);
    }
    this.#sending = undefined;
  }
}
