import { connect, type Socket } from "node:net";
import { MessageReader, type MessageListener } from "./message-reader.ts";

/** A GET, or with `json` a POST. */
export interface Call {
  /** With the query. */
  readonly path: string;
  readonly token: string;
  readonly json?: string;
  readonly accept?: string;
}

export function requestText({ host }: URL, { path, token, json, accept = "*/*" }: Call): string {
  const lines = [
    `${json === undefined ? "GET" : "POST"} ${path} HTTP/1.1`,
    `host: ${host}`,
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
  listener: MessageListener & { onClose(): void },
): Socket {
  const reader = new MessageReader(listener);
  return connect({ host: hostname, port: Number(port), noDelay: true })
    .on("data", (bytes) => reader.push(bytes.toString("latin1")))
    .on("error", () => {})
    .on("close", () => listener.onClose());
}
