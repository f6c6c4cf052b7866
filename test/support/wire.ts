import { once } from "node:events";
import { request } from "node:http";
import { expect } from "vitest";

/** `expect.poll` with room for a loaded machine. */
export function eventually(read) {
  return expect.poll(read, { timeout: 15_000, interval: 25 });
}

/**
 * Sends a request on a socket of its own, and neither normalises, redirects nor decodes.
 * With `body: null` the caller writes the body to `request`. With `paused` it reads only the headers.
 */
export function dial(origin, path, { method = "GET", headers, body, paused = false } = {}) {
  const outgoing = request(origin, {
    path,
    method,
    headers: { connection: "keep-alive", ...headers },
    agent: false,
  });
  const chunks = [];
  const head = once(outgoing, "response").then(([response]) => {
    response.on("data", (chunk) => chunks.push(chunk));
    if (paused) response.pause();
    return response;
  });
  const closed = head.then((response) => new Promise((done) => response.on("close", done)));
  // Tests cut connections on purpose; one that awaits `head` or `finished` still sees the error.
  closed.catch(() => {});
  outgoing.on("error", () => {});
  if (body === null) outgoing.flushHeaders();
  else outgoing.end(body);

  const client = {
    request: outgoing,
    head,
    bytes: () => Buffer.concat(chunks),
    text: () => client.bytes().toString(),
    /** Waits for the response's end. `complete` is false if the connection broke first. */
    async finished() {
      await closed;
      const { statusCode: status, statusMessage, headers: fields, complete } = await head;
      const content = { bytes: client.bytes(), text: client.text() };
      return { status, statusMessage, headers: fields, complete, ...content };
    },
    close: () => outgoing.destroy(),
    reset: () => outgoing.socket.resetAndDestroy(),
  };
  return client;
}
