import { piecesOf } from "../../lib/util/bytes.ts";
import { eventsFrame } from "./frames.ts";

/** The size up to which events share a frame, so that a burst costs few writes. */
export const BATCH_BYTES = 32 * 1024;
/**
 * The largest write. A large frame leaves in pieces, so that the budget counts each byte at one end
 * of the wire only.
 */
const WRITE_BYTES_MAX = 256 * 1024;
/**
 * The most bytes that a batch may pin. Until it is copied into a frame, an event keeps the whole
 * chunk that it came in, which no budget counts.
 */
const PINNED_BYTES_MAX = 96 * 1024;

/** Whole events that wait for the client, in order. */
export class Outbox {
  readonly #writes: { bytes: Uint8Array; sinceMs: number }[] = [];
  #writesBytes = 0;
  #batch: Uint8Array[] = [];
  #batchBytes = 0;
  #pinnedBytes = 0;
  #batchSinceMs: number | undefined;

  get bytes(): number {
    return this.#writesBytes + this.#batchBytes;
  }

  /** When the oldest event began to wait. */
  get sinceMs(): number | undefined {
    return this.#writes[0]?.sinceMs ?? this.#batchSinceMs;
  }

  add(event: Uint8Array, nowMs: number): void {
    if (event.length === 0) return;
    if (this.#batchBytes + event.length > BATCH_BYTES) this.#seal();
    const { buffer } = event;
    if (buffer !== this.#batch.at(-1)?.buffer) {
      if (this.#pinnedBytes + buffer.byteLength > PINNED_BYTES_MAX) this.#seal();
      this.#pinnedBytes += buffer.byteLength;
    }
    this.#batchSinceMs ??= nowMs;
    this.#batch.push(event);
    this.#batchBytes += event.length;
  }

  /** The next framed bytes to write, if any. */
  take(): Uint8Array | undefined {
    if (this.#writes.length === 0) this.#seal();
    const next = this.#writes.shift()?.bytes;
    this.#writesBytes -= next?.length ?? 0;
    return next;
  }

  #seal(): void {
    const sinceMs = this.#batchSinceMs;
    if (sinceMs === undefined) return;
    const frame = eventsFrame(this.#batch);
    for (const bytes of piecesOf(frame, WRITE_BYTES_MAX)) this.#writes.push({ bytes, sinceMs });
    this.#writesBytes += frame.length;
    this.#batch = [];
    this.#batchSinceMs = undefined;
    this.#batchBytes = this.#pinnedBytes = 0;
  }
}
