import type { StreamFormat } from "../../lib/http/head.ts";
import { BOM, concat, CR, LF, Pieces } from "../../lib/util/bytes.ts";

const COLON = 0x3a;

export type Block =
  /** An SSE block up to its blank line, or an NDJSON line. */
  | { readonly kind: "event"; readonly bytes: Uint8Array }
  /** A comment or blank line between events. */
  | { readonly kind: "filler"; readonly bytes: Uint8Array }
  /** The LF of a CRLF that ended the previous block, when it arrives in a later chunk. */
  | { readonly kind: "tail"; readonly bytes: Uint8Array };

/** Cuts bytes into whole events without decoding them. The blocks add up to the input, less a BOM. */
export class Framer {
  readonly #isSse: boolean;
  readonly #pending = new Pieces();
  /** The first bytes, while they could still be a BOM. */
  #opening: Uint8Array | undefined = new Uint8Array();
  #lineBytes = 0;
  #isFirstLine = true;
  #isComment = false;
  #endedOnCr = false;

  constructor(format: StreamFormat) {
    this.#isSse = format === "sse";
  }

  /** The size of the unfinished block. */
  get pendingBytes(): number {
    return this.#pending.length;
  }

  push(input: Uint8Array): Block[] {
    const chunk = this.#skipBom(input);
    if (chunk.length === 0) return [];
    const blocks: Block[] = [];
    let blockStart = 0;
    let at = 0;

    // A line that ends on CR is acted on at once, as no LF may ever come.
    if (this.#endedOnCr && chunk[0] === LF) {
      at = 1;
      if (this.#pending.length === 0) {
        blocks.push({ kind: "tail", bytes: chunk.subarray(0, 1) });
        blockStart = 1;
      }
    }
    this.#endedOnCr = this.#isSse && chunk.at(-1) === CR;

    let nextLf = chunk.indexOf(LF, at);
    let nextCr = this.#isSse ? chunk.indexOf(CR, at) : -1;
    while (at < chunk.length) {
      if (this.#isFirstLine && this.#lineBytes === 0)
        this.#isComment = this.#isSse && chunk[at] === COLON;
      if (nextLf >= 0 && nextLf < at) nextLf = chunk.indexOf(LF, at);
      if (nextCr >= 0 && nextCr < at) nextCr = chunk.indexOf(CR, at);
      const end = nextCr >= 0 && (nextLf < 0 || nextCr < nextLf) ? nextCr : nextLf;
      this.#lineBytes += (end < 0 ? chunk.length : end) - at;
      if (end < 0) break;

      at = end + (chunk[end] === CR && chunk[end + 1] === LF ? 2 : 1);
      const kind = this.#endLine();
      if (kind) {
        blocks.push({ kind, bytes: this.#pending.takeWith(chunk.subarray(blockStart, at)) });
        blockStart = at;
      }
    }
    if (blockStart < chunk.length) this.#pending.add(chunk.subarray(blockStart));
    return blocks;
  }

  /** Hands over the unfinished block's bytes. The block that it later becomes has only the rest. */
  takePending(): Uint8Array {
    return this.#pending.take();
  }

  /** What was left of an unfinished event when the input ended. */
  finish(): Uint8Array {
    const rest = this.#pending.take();
    return this.#isComment ? new Uint8Array() : rest;
  }

  /** Ends a line, and returns the kind of block that this line completes, if any. */
  #endLine(): "event" | "filler" | undefined {
    const isBlank = this.#lineBytes === 0;
    this.#lineBytes = 0;
    if (this.#isFirstLine && (isBlank || this.#isComment)) return "filler";
    this.#isFirstLine = isBlank || !this.#isSse;
    return this.#isFirstLine ? "event" : undefined;
  }

  /** Drops a leading BOM. Behind a heartbeat, a BOM would become part of the first field's name. */
  #skipBom(chunk: Uint8Array): Uint8Array {
    if (!this.#opening) return chunk;
    const opening = this.#opening.length === 0 ? chunk : concat([this.#opening, chunk]);
    const matches = BOM.every((byte, index) => index >= opening.length || opening[index] === byte);
    const isUndecided = matches && opening.length < BOM.length;
    this.#opening = isUndecided ? opening : undefined;
    return matches ? opening.subarray(BOM.length) : opening;
  }
}
