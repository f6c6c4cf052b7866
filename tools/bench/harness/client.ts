import { connect, type Socket } from "node:net";
import { ResponseReader, type ResponseListener } from "./response-reader.ts";

/** The text of a GET, or with a `json` body of a POST. */
export function requestText(
  url: URL,
  token: string,
  { json, accept = "*/*" }: { json?: string; accept?: string } = {},
): string {
  const lines = [
    `${json === undefined ? "GET" : "POST"} ${url.pathname}${url.search} HTTP/1.1`,
    `host: ${url.host}`,
    `accept: ${accept}`,
    `authorization: Bearer ${token}`,
  ];
  if (json !== undefined) {
    lines.push("content-type: application/json", `content-length: ${json.length}`);
  }
  return `${lines.join("\r\n")}\r\n\r\n${json ?? ""}`;
}

export function statusOf(head: string): number {
  return Number(head.slice("HTTP/1.1 ".length, "HTTP/1.1 200".length));
}

/** `onClose` hears of every end of the connection, a failure included. */
export function openConnection(
  { hostname, port }: URL,
  listener: ResponseListener & { onClose(): void },
): Socket {
  const reader = new ResponseReader(listener);
  return connect({ host: hostname, port: Number(port), noDelay: true })
    .on("data", (bytes) => reader.push(bytes.toString("latin1")))
    .on("error", () => {})
    .on("close", () => listener.onClose());
}
