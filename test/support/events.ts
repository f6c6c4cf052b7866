import { once } from "node:events";

export const SSE = "text/event-stream";
export const NDJSON = "application/x-ndjson";

export function sse(name, data, id) {
  return `${id === undefined ? "" : `id: ${id}\n`}event: ${name}\ndata: ${JSON.stringify(data)}\n\n`;
}

export function ndjson(value) {
  return `${JSON.stringify(value)}\n`;
}

export function withoutPings(text) {
  return text.replaceAll(/^: ping\n/gm, "");
}

/** The finished events of a stream whose lines end in LF and whose data is one line of JSON. */
export function parseSse(text) {
  const blocks = withoutPings(text).split("\n\n").slice(0, -1);
  return blocks.map((block) => {
    const field = (name) => block.match(new RegExp(`^${name}: ?(.*)$`, "m"))?.[1];
    return { name: field("event"), id: field("id"), data: JSON.parse(field("data")) };
  });
}

export function parseNdjson(text) {
  const lines = text.split("\n").slice(0, -1);
  return lines.map((line) => JSON.parse(line));
}

/** Writes `event(0)`, `event(1)`, … as fast as the socket takes them, until it closes or `bytesMax` are out. */
export function flood(writable, event, bytesMax) {
  const sent = { events: 0, bytes: 0, lastWriteMs: Date.now(), stop: () => (bytesMax = 0) };
  async function pump() {
    while (!writable.destroyed && sent.bytes < bytesMax) {
      const text = event(sent.events++);
      sent.bytes += text.length;
      sent.lastWriteMs = Date.now();
      if (!writable.write(text)) await once(writable, "drain");
    }
  }
  pump().catch(() => writable.destroy());
  return sent;
}
