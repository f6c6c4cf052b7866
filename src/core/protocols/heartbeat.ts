import type { StreamFormat } from "../../lib/http/head.ts";
import { GeminiHeartbeat } from "./gemini/heartbeat.ts";
import type { ProtocolName } from "./protocol.ts";

/** A comment line, with no blank line behind it. */
const SSE_HEARTBEAT = ": ping\n";

/** Fills the silences of one stream with bytes that its clients pass over. */
export interface Heartbeat {
  /** What to write now, between two events. */
  beat(): string;
  /** Gives whole events as they must be written behind the heartbeats so far. */
  resume(events: Uint8Array): Uint8Array;
  /** The stream's last bytes. `lastWords` is an error event, or empty. */
  end(lastWords: string): string;
}

export function createHeartbeat(protocol: ProtocolName, format: StreamFormat): Heartbeat {
  if (protocol === "gemini" && format === "sse") return new GeminiHeartbeat();
  const beat = format === "sse" ? SSE_HEARTBEAT : " ";
  return { beat: () => beat, resume: (events) => events, end: (lastWords) => lastWords };
}
