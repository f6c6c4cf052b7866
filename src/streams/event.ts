import type { StreamFormat } from "../http/head.ts";
import { parseJson } from "../http/json.ts";
import { concat, CR, LF, toText } from "./bytes.ts";

/** A reading of one event. Its bytes are what is sent on; nothing is serialised again. */
export interface StreamEvent {
  readonly bytes: Uint8Array;
  readonly name: string | undefined;
  readonly data: string | undefined;
  /** The data, if it is a JSON object or array. */
  readonly json: unknown;
  readonly retry: string | undefined;
  readonly hasComment?: boolean;
}

function parseData(data: string | undefined): unknown {
  return data !== undefined && /^\s*[{[]/.test(data) ? parseJson(data) : undefined;
}

export function readEvent(bytes: Uint8Array, format: StreamFormat): StreamEvent {
  const text = toText(bytes);
  if (format === "ndjson") {
    return { bytes, name: undefined, data: text, json: parseData(text), retry: undefined };
  }

  let name: string | undefined;
  let data: string | undefined;
  let retry: string | undefined;
  let hasComment = false;
  for (const line of text.split(/\r\n|\r|\n/)) {
    const colon = line.indexOf(":");
    const field = colon < 0 ? line : line.slice(0, colon);
    const value = colon < 0 ? "" : line.slice(colon + (line[colon + 1] === " " ? 2 : 1));
    if (field === "data") data = data === undefined ? value : `${data}\n${value}`;
    else if (field === "event") name = value;
    else if (field === "retry") retry = value;
    else if (colon === 0) hasComment = true;
  }
  return { bytes, name, data, json: parseData(data), retry, hasComment };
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
