import { Pieces, toBytes, toText } from "../../../lib/util/bytes.ts";
import { parseJson, type JsonRecord } from "../../../lib/util/json.ts";
import { LIST_ITEMS_MAX, type Shape } from "./usage-reports.ts";

/** What is kept of one JSON value. That is room for about 800 of Anthropic's iterations. */
export const USAGE_BYTES_MAX = 256 * 1024;
/** What is kept of one JSON value for its ids. A token can be larger than the rest of its answer. */
const ID_BYTES_MAX = 2 * 1024 * 1024;
const KEY_BYTES_MAX = 40;
const OUTPUT_KEYS = new Set([
  "content",
  "text",
  "arguments",
  "thinking",
  "reasoning",
  "reasoning_content",
  "refusal",
  "delta",
  "partial_json",
]);
/** The keys that begin output that is not text: a call of a tool, or media. */
const OUTPUT_PART_KEYS = new Set(["input", "functionCall", "inlineData", "b64_json"]);
const OUTPUT_BYTES_PER_TOKEN = 4;

const [QUOTE, BACKSLASH, COLON, COMMA, OPEN_OBJECT, CLOSE_OBJECT, OPEN_ARRAY, CLOSE_ARRAY] =
  toBytes('"\\:,{}[]');

function indexOrEnd(bytes: Uint8Array, byte = 0, from = 0): number {
  const at = bytes.indexOf(byte, from);
  return at < 0 ? bytes.length : at;
}

/** An open object or list that may hold usage, with the members that have been kept of it. */
interface Level {
  readonly shape: Shape;
  readonly kept: JsonRecord | unknown[];
}

/** A member whose value is being collected. */
interface Capture {
  readonly owner: JsonRecord;
  readonly key: string;
  readonly pieces: Pieces;
  readonly purpose: "usage" | "ids";
}

export interface ScanListener {
  /** Takes an estimate of the output that went by. */
  onOutput(tokens: number): void;
  /** Takes what was kept of an object that has ended. */
  onObject(kept: JsonRecord): void;
}

/**
 * Reads a model's JSON as it streams past. Embeddings and images run to tens of megabytes with the
 * usage at the end, so only what a `Shape` names is kept. Whatever stands between objects is skipped,
 * so Gemini's list of responses, NDJSON and SSE can all be read.
 */
export class JsonScanner {
  /** How many objects have begun. */
  objects = 0;
  /** Whether more objects may follow the first. */
  isSeries = false;
  isListClosed = false;
  readonly #shape: Shape;
  readonly #listener: ScanListener;
  readonly #levels: Level[] = [];
  /** How deep the scanner is inside a value that has no level. */
  #innerDepth = 0;
  #capture: Capture | undefined;
  /** How many more bytes may be kept of the value under way. */
  #room = { usage: 0, ids: 0 };
  #isInString = false;
  #isEscaped = false;
  #isInOutput = false;
  #lastString = "";
  /** The key whose value comes next. */
  #key = "";

  constructor(shape: Shape, listener: ScanListener) {
    this.#shape = shape;
    this.#listener = listener;
  }

  push(chunk: Uint8Array): void {
    let from = 0;
    // The next of each is kept, so that no byte is searched twice.
    let [quoteAt, backslashAt] = [-1, -1];
    for (let at = 0; at < chunk.length; at++) {
      if (this.#isInLongString) {
        if (quoteAt < at) quoteAt = indexOrEnd(chunk, QUOTE, at);
        if (backslashAt < at) backslashAt = indexOrEnd(chunk, BACKSLASH, at);
        const end = Math.min(quoteAt, backslashAt);
        if (this.#isInOutput) this.#listener.onOutput((end - at) / OUTPUT_BYTES_PER_TOKEN);
        at = end;
        if (at === chunk.length) break;
      }
      const byte = chunk[at];
      if (this.#isInString) this.#readString(byte);
      else if (this.#levels.length === 0) this.#readBetweenObjects(byte);
      else if (!this.#capture) {
        this.#readStructure(byte);
        from = at + 1;
      } else if (this.#innerDepth === 0 && (byte === COMMA || byte === CLOSE_OBJECT)) {
        this.#collect(chunk.subarray(from, at));
        this.#keepCapture();
        this.#capture = undefined;
        this.#readStructure(byte);
      } else this.#readStructure(byte);
    }
    this.#collect(chunk.subarray(from));
  }

  /** The size of what has been kept of the object under way. */
  get keptBytes(): number {
    if (this.#levels.length === 0) return 0;
    const { usage, ids } = this.#room;
    return USAGE_BYTES_MAX - Math.max(0, usage) + ID_BYTES_MAX - Math.max(0, ids);
  }

  /** What has been kept of the object under way, if one is. */
  unfinished(): JsonRecord | undefined {
    this.#keepCapture();
    const open = this.#levels[0]?.kept;
    return Array.isArray(open) ? undefined : open;
  }

  /** Whether the string under way can be no key, so that only its end and its escapes matter. */
  get #isInLongString(): boolean {
    return this.#isInString && !this.#isEscaped && this.#lastString.length > KEY_BYTES_MAX;
  }

  #readBetweenObjects(byte: number | undefined): void {
    if (byte === OPEN_ARRAY || byte === COLON) this.isSeries = true;
    if (byte === CLOSE_ARRAY) this.isListClosed = true;
    if (byte !== OPEN_OBJECT) return;
    this.objects++;
    this.#room = { usage: USAGE_BYTES_MAX, ids: ID_BYTES_MAX };
    this.#levels.push({ shape: this.#shape, kept: {} });
  }

  #readString(byte = 0): void {
    this.#isInString = this.#isEscaped || byte !== QUOTE;
    this.#isEscaped = !this.#isEscaped && byte === BACKSLASH;
    if (!this.#isInString) return;
    if (this.#isInOutput) this.#listener.onOutput(1 / OUTPUT_BYTES_PER_TOKEN);
    if (this.#lastString.length <= KEY_BYTES_MAX) this.#lastString += String.fromCharCode(byte);
  }

  #readStructure(byte: number | undefined): void {
    if (byte === QUOTE) {
      this.#isInString = true;
      this.#isInOutput = OUTPUT_KEYS.has(this.#key);
      this.#lastString = "";
    } else if (byte === COLON) {
      if (!this.#capture) this.#beginMember(this.#lastString);
    } else if (byte === COMMA) {
      this.#key = "";
    } else if (byte === OPEN_OBJECT || byte === OPEN_ARRAY) {
      this.#open(byte === OPEN_ARRAY ? [] : {});
      this.#key = "";
    } else if (byte === CLOSE_OBJECT || byte === CLOSE_ARRAY) {
      this.#close();
      this.#key = "";
    }
  }

  /** The level that the next value belongs to directly, and what is wanted of that value. */
  #wanted(): [kept: Level["kept"], shape: Shape[string]] | [] {
    const level = this.#levels.at(-1);
    if (!level || this.#innerDepth > 0 || this.#capture) return [];
    const key = Array.isArray(level.kept) ? "*" : this.#key;
    const shape = Object.hasOwn(level.shape, key) ? level.shape[key] : undefined;
    return shape ? [level.kept, shape] : [];
  }

  #beginMember(key: string): void {
    this.#key = key;
    if (OUTPUT_PART_KEYS.has(key)) this.#listener.onOutput(1);
    const [owner, shape] = this.#wanted();
    if (!owner || Array.isArray(owner) || typeof shape === "object") return;
    this.#capture = { owner, key, pieces: new Pieces(), purpose: shape === "id" ? "ids" : "usage" };
  }

  #open(kept: Level["kept"]): void {
    const [owner, shape] = this.#wanted();
    const isFull = Array.isArray(owner) && owner.length >= LIST_ITEMS_MAX;
    if (!owner || typeof shape !== "object" || isFull) {
      this.#innerDepth++;
      return;
    }
    if (Array.isArray(owner)) owner.push(kept);
    else owner[this.#key] = kept;
    this.#levels.push({ shape, kept });
  }

  #close(): void {
    if (this.#innerDepth > 0) {
      this.#innerDepth--;
      return;
    }
    this.#capture = undefined;
    const closed = this.#levels.pop()?.kept;
    if (!closed || this.#levels.length > 0 || Array.isArray(closed)) return;
    this.#listener.onObject(closed);
  }

  #collect(bytes: Uint8Array): void {
    if (!this.#capture) return;
    const { purpose, pieces } = this.#capture;
    this.#room[purpose] -= bytes.length;
    // A copy, as a view would keep its whole chunk.
    if (this.#room[purpose] >= 0) pieces.add(Uint8Array.from(bytes));
  }

  #keepCapture(): void {
    if (!this.#capture || this.#room[this.#capture.purpose] < 0) return;
    const { owner, key, pieces } = this.#capture;
    const bytes = pieces.take();
    pieces.add(bytes);
    owner[key] = parseJson(toText(bytes));
  }
}
