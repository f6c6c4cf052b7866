import type { Head } from "./head.ts";

/** The runtime decodes these as a body is read, and encodes again if the response names one. */
const DECODED = ["gzip", "br"];

type Asked = Pick<Head, "method" | "headers">;
export type Coding = "none" | "decoded" | "opaque";

/** A range of an encoded body cannot be decoded alone, so it is passed on as it is. */
export function wantsRawBody({ method, headers }: Asked): boolean {
  return method === "GET" && headers.has("range");
}

export function codingOf(response: Headers, request: Asked): Coding {
  const coding = response.get("content-encoding") ?? "identity";
  if (DECODED.includes(coding) && !wantsRawBody(request)) return "decoded";
  return coding.toLowerCase() === "identity" ? "none" : "opaque";
}

/** Any answer may turn out to be a stream, which the relay must be able to read. */
export function acceptOnlyReadable(headers: Headers): void {
  const offers = headers.get("accept-encoding")?.split(",") ?? [];
  const readable = offers.filter((offer) => /^\s*(?:gzip|br|identity)\s*(?:;|$)/i.test(offer));
  if (readable.length < offers.length)
    headers.set("accept-encoding", readable.join(",") || "identity");
}
