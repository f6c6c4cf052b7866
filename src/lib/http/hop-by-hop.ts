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
  headers.delete(name);
  if (listed) for (const unwanted of listed) headers.delete(unwanted);
}

export function removeHopByHop(headers: Headers): Headers {
  // A walk would have the runtime sort and copy every header.
  for (const name of HOP_BY_HOP) removeHopByHopHeader(headers, name);
  return headers;
}
