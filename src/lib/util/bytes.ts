export const LF = 0x0a;
export const CR = 0x0d;
export const BOM = [0xef, 0xbb, 0xbf];

const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { fatal: false, ignoreBOM: true });

export const toBytes = (text: string): Uint8Array<ArrayBuffer> =>
  encoder.encode(text) as Uint8Array<ArrayBuffer>;
export const toText = (bytes: Uint8Array): string => decoder.decode(bytes);

/** Decodes base64, and throws for text that is not. */
export function fromBase64(text: string): Uint8Array {
  return Uint8Array.from(atob(text), (char) => char.charCodeAt(0));
}

/**
 * Joins byte arrays. It is always a copy, so the result pins none of the chunks that the parts are
 * views of.
 */
export function concat(parts: readonly Uint8Array[]): Uint8Array {
  const whole = new Uint8Array(parts.reduce((sum, part) => sum + part.length, 0));
  let offset = 0;
  for (const part of parts) {
    whole.set(part, offset);
    offset += part.length;
  }
  return whole;
}

/** Copies a string. A slice of a string keeps all of it in memory, and the copy does not. */
export const detach = (text: string): string => toText(toBytes(text));

/** Views of `bytes`, in order, of which none is empty or longer than `bytesMax`. */
export function piecesOf(bytes: Uint8Array, bytesMax: number): Uint8Array[] {
  const pieces: Uint8Array[] = [];
  for (let start = 0; start < bytes.length; start += bytesMax)
    pieces.push(bytes.subarray(start, start + bytesMax));
  return pieces;
}

/**
 * A chunk of a body. A handler in the same Worker can enqueue anything that the runtime would
 * write.
 */
export type Chunk = ArrayBufferView | ArrayBuffer | string;

export function bytesOf(chunk: Chunk): Uint8Array {
  if (chunk instanceof Uint8Array) return chunk;
  if (chunk instanceof ArrayBuffer) return new Uint8Array(chunk);
  if (typeof chunk === "string") return toBytes(chunk);
  return new Uint8Array(chunk.buffer, chunk.byteOffset, chunk.byteLength);
}

const LOOSE_PARTS_MAX = 256;
/**
 * The most unused bytes that loose pieces may pin. A piece keeps the whole buffer that it is a view
 * of, and no budget counts the rest of that.
 */
const SLACK_BYTES_MAX = 16 * 1024;
const MERGED_BYTES_MIN = 4 * 1024;

/** Bytes that arrive in pieces. Tiny pieces are merged, as each costs far more than its length. */
export class Pieces {
  length = 0;
  #merged: Uint8Array[] = [];
  #loose: Uint8Array[] = [];
  #slackBytes = 0;

  add(piece: Uint8Array): void {
    if (piece.length === 0) return;
    this.length += piece.length;
    this.#slackBytes += piece.buffer.byteLength - piece.length;
    if (this.#loose.push(piece) < LOOSE_PARTS_MAX && this.#slackBytes <= SLACK_BYTES_MAX) return;
    const copy = concat(this.#loose);
    this.#loose = [];
    this.#slackBytes = 0;
    (copy.length < MERGED_BYTES_MIN ? this.#loose : this.#merged).push(copy);
  }

  /** Adds `last`, and takes all the bytes. */
  takeWith(last: Uint8Array): Uint8Array {
    if (this.length === 0) return last;
    this.#loose.push(last);
    return this.take();
  }

  /** Returns all the bytes, and empties the collection. */
  take(): Uint8Array {
    const parts = [...this.#merged, ...this.#loose];
    this.#merged = [];
    this.#loose = [];
    this.length = this.#slackBytes = 0;
    return parts.length === 1 && parts[0] ? parts[0] : concat(parts);
  }
}

/**
 * The size in which bytes move to and from a client, so that a slow one can be told from one that
 * has stopped.
 */
export const PIECE_BYTES = 64 * 1024;
