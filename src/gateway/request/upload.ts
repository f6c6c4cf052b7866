import { piecesOf } from "../../lib/util/bytes.ts";

/** The runtime may copy what is written to it, so a large body goes a little at a time. */
const PIECE_BYTES = 256 * 1024;

const lengths = new WeakMap<ReadableStream, number>();

/** The length of a body that is sent from memory. */
export function knownLength(body: BodyInit | null): number | undefined {
  if (body instanceof Uint8Array) return body.length;
  return body instanceof ReadableStream ? lengths.get(body) : undefined;
}

/**
 * Sends bytes from memory, and keeps none that have gone. Handed to `fetch` as they are, they would
 * stay until it is answered, which can take a model minutes.
 */
export class Upload {
  readonly readable: ReadableStream;
  /** Resolves when all is sent, or no more can be. */
  readonly ended: Promise<void>;
  readonly #writer: WritableStreamDefaultWriter;
  /** What is still to be sent, the last piece first. */
  readonly #pieces: Uint8Array[];

  constructor(parts: readonly Uint8Array[]) {
    const length = parts.reduce((sum, part) => sum + part.length, 0);
    const { readable, writable } = new FixedLengthStream(length);
    lengths.set(readable, length);
    this.readable = readable;
    this.#writer = writable.getWriter();
    this.#pieces = parts.flatMap((part) => piecesOf(part, PIECE_BYTES)).reverse();
    // A write fails when the upstream has stopped listening, which the call itself will show.
    this.ended = this.#run().catch(() => this.stop());
  }

  stop(): void {
    this.#pieces.length = 0;
    this.#writer.abort().catch(() => {});
  }

  async #run(): Promise<void> {
    while (this.#pieces.length > 0) await this.#writer.write(this.#pieces.pop());
    this.#writer.close().catch(() => {});
  }
}
