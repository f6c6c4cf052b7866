// Event streams as a client reads them: whole, as text, and with none of the gateway's code.
import type { StreamFormat } from "../../../src/lib/http/head.ts";

export interface ReferenceEvent {
  name?: string;
  data?: string;
  id?: string;
}

/** The finished lines of an SSE stream. */
export function sseLines(bytes: Uint8Array): string[] {
  return Buffer.from(bytes)
    .toString()
    .split(/\r\n?|\n/)
    .slice(0, -1);
}

function sseEvents(bytes: Uint8Array): ReferenceEvent[] {
  const events: ReferenceEvent[] = [];
  let fields: [name: string, value: string][] = [];
  for (const line of sseLines(bytes)) {
    const [name = "", ...rest] = line.split(":");
    if (name !== "") fields.push([name, rest.join(":").replace(/^ /, "")]);
    if (line !== "" || fields.length === 0) continue;
    const all = (wanted: string): string[] =>
      fields.filter(([it]) => it === wanted).map(([, value]) => value);
    const data = all("data").length > 0 ? all("data").join("\n") : undefined;
    events.push({ name: all("event").at(-1), data, id: all("id").at(-1) });
    fields = [];
  }
  return events;
}

function ndjsonEvents(bytes: Uint8Array): ReferenceEvent[] {
  const lines = Buffer.from(bytes).toString().split("\n").slice(0, -1).filter(Boolean);
  return lines.map((line) => ({ name: undefined, data: `${line}\n`, id: undefined }));
}

/** The finished events. */
export function eventsOf(bytes: Uint8Array, format: StreamFormat): ReferenceEvent[] {
  return format === "sse" ? sseEvents(bytes) : ndjsonEvents(bytes);
}

export function withoutBom(bytes: Buffer): Buffer {
  const bom = Buffer.from("\ufeff");
  return bom.subarray(0, bytes.length).equals(bytes.subarray(0, 3)) ? bytes.subarray(3) : bytes;
}
