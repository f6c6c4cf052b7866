import type { Head } from "./head.ts";

/**
 * The codings that the runtime decodes as a body is read, and encodes again if the response names
 * one.
 */
const DECODED = ["gzip", "br"];

type Asked = Pick<Head, "method" | "headers">;
export type Coding = "none" | "decoded" | "opaque";

/**
 * Whether the response must be passed on undecoded, as a range of an encoded body cannot be decoded
 * alone.
 */
export function wantsRawBody({ method, headers }: Asked): boolean {
  return method === "GET" && headers.has("range");
}

export function codingOf(response: Headers, request: Asked): Coding {
  const coding = response.get("content-encoding") ?? "identity";
  if (DECODED.includes(coding) && !wantsRawBody(request)) return "decoded";
  return coding.toLowerCase() === "identity" ? "none" : "opaque";
}

/** Narrows `Accept-Encoding` to what the relay can read, as any answer may turn out to be a stream. */
export function acceptOnlyReadable(headers: Headers): void {
  const offers = headers.get("accept-encoding")?.split(",") ?? [];
  const readable = offers.filter((offer) => /^\s*(?:gzip|br|identity)\s*(?:;|$)/i.test(offer));
  if (readable.length < offers.length)
    headers.set("accept-encoding", readable.join(",") || "identity");
}
