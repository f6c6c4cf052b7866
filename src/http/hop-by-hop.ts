const HOP_BY_HOP = [
  "connection",
  "keep-alive",
  "proxy-authenticate",
  "proxy-authorization",
  "proxy-connection",
  "te",
  "trailer",
  "transfer-encoding",
  "upgrade",
];

/** Removes the headers that describe one connection and not the message (RFC 9110, 7.6.1). */
export function removeHopByHop(headers: Headers): Headers {
  const listed = headers.get("connection")?.match(/[\w!#$%&'*+.^`|~-]+/g) ?? [];
  for (const name of listed) headers.delete(name);
  for (const name of HOP_BY_HOP) headers.delete(name);
  return headers;
}
