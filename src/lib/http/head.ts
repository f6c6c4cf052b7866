/** A request without its body. */
export interface Head {
  readonly method: string;
  readonly url: URL;
  readonly headers: Headers;
}

export const BODILESS_STATUSES = [204, 205, 304];

export type StreamFormat = "sse" | "ndjson";

const STREAM_FORMATS = new Map<string, StreamFormat>([
  ["text/event-stream", "sse"],
  ["application/x-ndjson", "ndjson"],
  ["application/ndjson", "ndjson"],
  ["application/jsonl", "ndjson"],
]);

export function mediaType(value: string | null): string {
  if (value === null) return "";
  const end = value.indexOf(";");
  return (end < 0 ? value : value.slice(0, end)).trim().toLowerCase();
}

export function streamFormatOf(contentType: string | null): StreamFormat | undefined {
  return STREAM_FORMATS.get(mediaType(contentType));
}

export function acceptedStreamFormat({ headers }: Head): StreamFormat | undefined {
  for (const range of headers.get("accept")?.split(",") ?? []) {
    const format = streamFormatOf(range);
    if (format && !/;\s*q=0(?:\.0*)?\s*$/.test(range)) return format;
  }
  return undefined;
}

export function isWebSocketUpgrade({ headers }: Head): boolean {
  return headers.get("upgrade")?.toLowerCase() === "websocket";
}

/** Percent-encodes what a header cannot carry as text, so that distinct values stay distinct. */
export function toHeaderValue(text: string): string {
  return text.toWellFormed().replace(/[^ -$&-~]+|^ | $/g, encodeURIComponent);
}

/**
 * The body's length, if the headers fix it. A chunked body can be of any length, whatever
 * `Content-Length` says (RFC 9112, 6.3).
 */
export function declaredLength(headers: Headers): number | undefined {
  const length = headers.get("content-length");
  return length === null || headers.has("transfer-encoding") ? undefined : Number(length);
}
