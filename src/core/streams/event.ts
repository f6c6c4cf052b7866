import type { StreamFormat } from "../../lib/http/head.ts";
import { concat, CR, detach, LF, toText } from "../../lib/util/bytes.ts";
import { parseJson } from "../../lib/util/json.ts";

/** The most that is kept of an event's `retry`, which is a number of milliseconds. */
const RETRY_CHARS_MAX = 32;

/** Splitting by a string costs far less than by a pattern, and most servers send no CR. */
const linesOf = (text: string): string[] => text.split(text.includes("\r") ? /\r\n|\r|\n/ : "\n");

/** One parsed event. Its bytes are what is sent on; nothing is serialised again. */
export class StreamEvent {
  readonly bytes: Uint8Array;
  readonly name: string | undefined;
  readonly data: string | undefined;
  readonly id: string | undefined;
  readonly retry: string | undefined;
  readonly hasComment: boolean = false;
  /** Whether `json` was read, and the data began as JSON does but did not parse. */
  isUnparsable = false;
  #parsed: { readonly json: unknown } | undefined;

  constructor(bytes: Uint8Array, format: StreamFormat) {
    this.bytes = bytes;
    const text = toText(bytes);
    if (format === "ndjson") this.data = text;
    for (const line of format === "sse" ? linesOf(text) : []) {
      if (line === "") continue;
      const colon = line.indexOf(":");
      const field = colon < 0 ? line : line.slice(0, colon);
      const value = colon < 0 ? "" : line.slice(colon + (line[colon + 1] === " " ? 2 : 1));
      if (field === "data") this.data = this.data === undefined ? value : `${this.data}\n${value}`;
      else if (field === "event") this.name = value;
      else if (field === "id") this.id = value;
      else if (field === "retry") this.retry = detach(value.slice(0, RETRY_CHARS_MAX));
      else if (colon === 0) this.hasComment = true;
    }
  }

  /** The data, if it is a JSON object or array. */
  get json(): unknown {
    if (this.#parsed) return this.#parsed.json;
    const { data = "" } = this;
    // `[DONE]` is how OpenAI's streams end.
    const resemblesJson = /^\s*[{[]/.test(data) && data.trim() !== "[DONE]";
    const json = resemblesJson ? parseJson(data) : undefined;
    this.isUnparsable = resemblesJson && json === undefined;
    this.#parsed = { json };
    return json;
  }
}

export function readEvent(bytes: Uint8Array, format: StreamFormat): StreamEvent {
  return new StreamEvent(bytes, format);
}

/** An SSE event without the lines that `isUnwanted` picks. The other lines keep their bytes. */
export function withoutLines(event: Uint8Array, isUnwanted: (line: string) => boolean): Uint8Array {
  const kept: Uint8Array[] = [];
  let start = 0;
  for (let at = 0; at < event.length; at++) {
    if (event[at] !== LF && event[at] !== CR) continue;
    const line = toText(event.subarray(start, at));
    if (event[at] === CR && event[at + 1] === LF) at++;
    const previous = kept.at(-1);
    // Brought together, a CR and a blank line's LF would read as one line end.
    if (line === "" && event[start] === LF && previous?.at(-1) === CR) kept.push(Uint8Array.of(LF));
    if (!isUnwanted(line)) kept.push(event.subarray(start, at + 1));
    start = at + 1;
  }
  return concat(kept);
}

export function withoutId(event: Uint8Array): Uint8Array {
  return withoutLines(event, (line) => line === "id" || line.startsWith("id:"));
}
