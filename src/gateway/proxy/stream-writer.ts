import { createHeartbeat, type Heartbeat } from "../../core/protocols/heartbeat.ts";
import type { StreamOptions } from "../../core/streams/options.ts";
import type { StreamFormat } from "../../lib/http/head.ts";
import { CR, LF, PIECE_BYTES, toBytes } from "../../lib/util/bytes.ts";
import type { RelaySpec } from "../../state/tenant/rpc.ts";

type WriterSpec = Pick<RelaySpec, "protocol" | "format" | "options">;

/** An empty view of an event would keep all of it in memory. */
const NOTHING: Uint8Array = new Uint8Array();

/** A shorter wait is the runtime's own, and says nothing of the client. */
const BLOCKED_MS_MIN = 50;

export interface WriterEvents {
  onStall(): void;
  onClientLeft(): void;
}

/** The client's end of a stream: its events, heartbeats between them, and a watch for stalls. */
export class StreamWriter {
  readonly readable: ReadableStream<Uint8Array>;
  /** Of events, without heartbeats. */
  sentBytes = 0;
  readonly #writer: WritableStreamDefaultWriter<Uint8Array>;
  readonly #heartbeat: Heartbeat;
  readonly #format: StreamFormat;
  readonly #options: StreamOptions;
  readonly #events: WriterEvents;
  #unsent = NOTHING;
  #pendingWrites = 0;
  #lastByte = LF;
  #hasPinged = false;
  /** Whether the last write ends inside an event that passes in pieces. */
  #isInEvent = false;
  /** When a write last began with none pending, or last ended. */
  #activeAtMs = Date.now();
  #timer: ReturnType<typeof setTimeout> | null = null;
  #isClosed = false;
  #blockedMs = 0;

  constructor({ protocol, format, options }: WriterSpec, events: WriterEvents) {
    const { readable, writable } = new IdentityTransformStream();
    this.readable = readable;
    this.#writer = writable.getWriter();
    this.#heartbeat = createHeartbeat(protocol, format);
    this.#format = format;
    this.#options = options;
    this.#events = events;
    this.#watch();
  }

  /** The memory that the rest of a large write keeps. */
  get pinnedBytes(): number {
    return this.#unsent.buffer.byteLength;
  }

  /** How long, in all, it has waited for the client to read. */
  get blockedMs(): number {
    const waitMs = this.#pendingWrites > 0 ? Date.now() - this.#activeAtMs : 0;
    return this.#blockedMs + (waitMs >= BLOCKED_MS_MIN ? waitMs : 0);
  }

  async write(events: Uint8Array, isPartial = false): Promise<void> {
    if (this.#isClosed) return;
    this.#isInEvent = isPartial;
    // Behind a heartbeat, the late LF of a CRLF would be a blank line of its own.
    const isStrayLf = this.#lastByte === CR && this.#hasPinged && events[0] === LF;
    this.#unsent = this.#heartbeat.resume(isStrayLf ? events.subarray(1) : events);
    this.#lastByte = events.at(-1) ?? LF;
    this.#hasPinged = false;
    while (this.#unsent.length > 0 && !this.#isClosed) {
      const isLast = this.#unsent.length <= PIECE_BYTES;
      const piece = isLast ? this.#unsent : this.#unsent.subarray(0, PIECE_BYTES);
      this.#unsent = isLast ? NOTHING : this.#unsent.subarray(PIECE_BYTES);
      this.sentBytes += piece.length;
      await this.#send(piece);
    }
  }

  /** Completes the event under way, adds `finalEvent` and closes, whenever the client reads on. */
  async close(finalEvent: string): Promise<void> {
    this.#isClosed = true;
    clearTimeout(this.#timer);
    const rest = [
      this.#unsent,
      toBytes((finalEvent === "" ? "" : this.#missingEnd) + this.#heartbeat.end(finalEvent)),
    ].filter(({ length }) => length > 0);
    this.#unsent = NOTHING;
    await Promise.all([...rest.map((bytes) => this.#writer.write(bytes)), this.#writer.close()]);
  }

  abort(): Promise<void> {
    this.#isClosed = true;
    this.#unsent = NOTHING;
    clearTimeout(this.#timer);
    return this.#writer.abort();
  }

  /** What must be written before a final event, so that it is an event of its own. */
  get #missingEnd(): string {
    // NDJSON's last line may have come without its line feed.
    const lineEnd =
      this.#lastByte === LF || (this.#lastByte === CR && !this.#isInEvent) ? "" : "\n";
    return this.#isInEvent && this.#format === "sse" ? `${lineEnd}\n` : lineEnd;
  }

  async #send(bytes: Uint8Array): Promise<void> {
    if (this.#pendingWrites++ === 0) this.#activeAtMs = Date.now();
    try {
      await this.#writer.write(bytes);
    } catch {
      this.#events.onClientLeft();
    }
    this.#blockedMs = this.blockedMs;
    this.#pendingWrites--;
    this.#activeAtMs = Date.now();
  }

  /** One timer serves both duties, and writes never touch it. */
  #watch(): void {
    const { heartbeatMs, stallMs } = this.#options;
    const isBlocked = this.#pendingWrites > 0;
    const leftMs = (isBlocked ? stallMs : heartbeatMs) - (Date.now() - this.#activeAtMs);
    if (leftMs <= 0 && isBlocked) return this.#events.onStall();
    // A heartbeat must fall between events. Its failure is how a vanished client shows.
    if (leftMs <= 0 && !this.#isInEvent) {
      this.#hasPinged = true;
      void this.#send(toBytes(this.#heartbeat.beat()));
    }
    const delayMs = Math.min(leftMs > 0 ? leftMs : Infinity, heartbeatMs, stallMs);
    this.#timer = setTimeout(() => this.#watch(), delayMs);
  }
}
