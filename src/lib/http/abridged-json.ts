import { BOM, concat, toBytes } from "../util/bytes.ts";
import { parseJson } from "../util/json.ts";

/**
 * The longest string that is kept in an abridged body. No name can be this long, however it is
 * escaped.
 */
export const LONG_STRING_BYTES = 2 * 1024;
/**
 * The length of a stand-in. It is still too long for a name or an id, so it is refused wherever the
 * original would be.
 */
const STAND_IN_CHARS = 1040;
const PIECE_BYTES = 64 * 1024;
const [QUOTE = 0, BACKSLASH = 0, LETTER_U = 0] = toBytes('"\\u');

const strictUtf8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

/** Decodes UTF-8. For other bytes it gives a NUL, which no JSON may hold. */
export function decodeStrictly(bytes: Uint8Array): string {
  try {
    return strictUtf8.decode(bytes);
  } catch {
    return "\0";
  }
}

/** The index of the quote that closes the string at `start`, or -1. */
function closingQuote(bytes: Uint8Array, start: number): number {
  for (let end = bytes.indexOf(QUOTE, start); end >= 0; end = bytes.indexOf(QUOTE, end + 1)) {
    let backslashes = 0;
    while (bytes[end - 1 - backslashes] === BACKSLASH) backslashes++;
    if (backslashes % 2 === 0) return end;
  }
  return -1;
}

/** The first place at or after `wanted` that is inside neither an escape nor a character. */
function nextBoundary(content: Uint8Array, from: number, wanted: number): number {
  let at = from;
  while (at < wanted) {
    const escape = content.subarray(0, wanted).indexOf(BACKSLASH, at);
    at = escape < 0 ? wanted : escape + (content[escape + 1] === LETTER_U ? 6 : 2);
  }
  while (((content[at] ?? 0) & 0xc0) === 0x80) at++;
  return at;
}

/** A string's content, a little at a time. Anything but a string is a piece that is not valid. */
function* piecesOf(content: Uint8Array): Generator<unknown> {
  for (let start = 0; start < content.length;) {
    const end = nextBoundary(content, start, Math.min(start + PIECE_BYTES, content.length));
    yield parseJson(`"${decodeStrictly(content.subarray(start, end))}"`);
    start = end;
  }
}

/**
 * A large JSON body with a short stand-in for each long string. Images and documents make up most
 * of such a body, and as text and again as parsed values they would take up to four times its size.
 */
export class AbridgedJson {
  /** The size of the abridged body. The search for long strings stops once that is above `bytesMax`. */
  readonly length: number;
  readonly #bytes: Uint8Array;
  readonly #mark: string;
  readonly #originals: Uint8Array[] = [];

  /**
   * Finds the body's long strings. `mark` is letters, digits and dashes that the body's author
   * cannot guess.
   */
  constructor(bytes: Uint8Array, bytesMax: number, mark: string) {
    this.#bytes = bytes;
    this.#mark = mark;
    let savedBytes = 0;
    for (let open = bytes.indexOf(QUOTE); open >= 0 && open - savedBytes <= bytesMax;) {
      const close = closingQuote(bytes, open + 1);
      if (close < 0) break;
      if (close - open - 1 > LONG_STRING_BYTES) {
        this.#originals.push(bytes.subarray(open + 1, close));
        savedBytes += close - open - 1 - STAND_IN_CHARS;
      }
      open = bytes.indexOf(QUOTE, close + 1);
    }
    this.length = bytes.length - savedBytes;
  }

  /**
   * The abridged text, made anew each time: at up to two bytes a character, it is too large to keep
   * while a request waits.
   */
  toText(): string {
    const bytes = this.#bytes;
    const parts: Uint8Array[] = [];
    let keptFrom = BOM.every((byte, at) => bytes[at] === byte) ? BOM.length : 0;
    for (const [index, original] of this.#originals.entries()) {
      const start = original.byteOffset - bytes.byteOffset;
      const standIn = `${this.#mark}${index}`.padEnd(STAND_IN_CHARS, "~");
      parts.push(bytes.subarray(keptFrom, start), toBytes(standIn));
      keptFrom = start + original.length;
    }
    return decodeStrictly(concat([...parts, bytes.subarray(keptFrom)]));
  }

  /** Whether all that was left out is valid inside a JSON string. */
  get areOriginalsValid(): boolean {
    for (const original of this.#originals) {
      for (const piece of piecesOf(original)) if (typeof piece !== "string") return false;
    }
    return true;
  }

  /** The size of the whole body. */
  get originalLength(): number {
    return this.#bytes.length;
  }

  hasStandIn(text: string): boolean {
    return text.includes(this.#mark);
  }

  /** What a parsed string stands for, a little at a time. */
  *expand(text: string): Generator<string> {
    for (const part of this.#split(text)) {
      if (typeof part === "string") yield part;
      else for (const piece of piecesOf(part)) yield String(piece);
    }
  }

  /** The bytes of JSON that was made from the abridged text, with the originals back in it, uncopied. */
  restore(json: string): Uint8Array[] {
    return this.#split(json).map((part) => (typeof part === "string" ? toBytes(part) : part));
  }

  #split(text: string): (string | Uint8Array)[] {
    if (!this.hasStandIn(text)) return [text];
    const parts = text.split(new RegExp(`${this.#mark}(\\d+)~+`));
    return parts.map((part, at) => (at % 2 === 0 ? part : (this.#originals[Number(part)] ?? "")));
  }
}
