const HOP_BY_HOP = new Set([
  "connection",
  "keep-alive",
  "proxy-authenticate",
  "proxy-authorization",
  "proxy-connection",
  "te",
  "trailer",
  "transfer-encoding",
  "upgrade",
]);

/** Whether a header describes one connection and not the message (RFC 9110, 7.6.1). */
export const isHopByHop = (name: string): boolean => HOP_BY_HOP.has(name);

/** Deletes one hop-by-hop header. With `Connection` go the headers that it lists in `original`. */
export function removeHopByHopHeader(headers: Headers, name: string, original = headers): void {
  const listed =
    name === "connection" ? original.get(name)?.match(/[\w!#$%&'*+.^`|~-]+/g) : undefined;
  for (const unwanted of [name, ...(listed ?? [])]) headers.delete(unwanted);
}

export function removeHopByHop(headers: Headers): Headers {
  // Each call on `Headers` crosses into the runtime, and most messages have none of these.
  for (const name of [...headers.keys()].filter(isHopByHop)) removeHopByHopHeader(headers, name);
  return headers;
}
