import { concat } from "../../lib/util/bytes.ts";

/** The size up to which events share a write, so that a burst costs few writes. */
export const BATCH_BYTES = 32 * 1024;
/**
 * The most bytes that a batch may pin. Until it is copied into a write, an event keeps the whole
 * chunk that it came in, which no budget counts.
 */
const PINNED_BYTES_MAX = 96 * 1024;

/** Turns a batch of events into the writes that carry it. */
export type Pack = (events: readonly Uint8Array[]) => Uint8Array[];

/** The most unused bytes of its chunk that a small event may keep, to save a copy. */
const SLACK_BYTES_MAX = 2 * 1024;

/** Packs events as they are, for a client. */
export const packBare: Pack = (events) => {
  const [only] = events.length === 1 ? events : [];
  const isTight = only && only.buffer.byteLength - only.length <= SLACK_BYTES_MAX;
  return [isTight ? only : concat(events)];
};

export interface Write {
  readonly bytes: Uint8Array;
  /** Whether it ends inside an event that passes in pieces. */
  readonly isPartial: boolean;
  /** When its first event began to wait. */
  readonly sinceMs: number;
}

/** Events that wait for the client, in order. */
export class Outbox {
  readonly #pack: Pack;
  readonly #writes: Write[] = [];
  #writesBytes = 0;
  #batch: Uint8Array[] = [];
  #batchBytes = 0;
  #pinnedBytes = 0;
  #batchSinceMs: number | undefined;
  #isPartial = false;

  constructor(pack: Pack) {
    this.#pack = pack;
  }

  get bytes(): number {
    return this.#writesBytes + this.#batchBytes;
  }

  /** When the oldest event began to wait. */
  get sinceMs(): number | undefined {
    return this.#writes[0]?.sinceMs ?? this.#batchSinceMs;
  }

  add(event: Uint8Array, nowMs: number, isPartial = false): void {
    if (event.length === 0) return;
    if (this.#batchBytes + event.length > BATCH_BYTES) this.#seal();
    const { buffer } = event;
    if (buffer !== this.#batch.at(-1)?.buffer) {
      if (this.#pinnedBytes + buffer.byteLength > PINNED_BYTES_MAX) this.#seal();
      this.#pinnedBytes += buffer.byteLength;
    }
    this.#batchSinceMs ??= nowMs;
    this.#isPartial = isPartial;
    this.#batch.push(event);
    this.#batchBytes += event.length;
  }

  /** The next write, if any. */
  take(): Write | undefined {
    if (this.#writes.length === 0) this.#seal();
    const next = this.#writes.shift();
    this.#writesBytes -= next?.bytes.length ?? 0;
    return next;
  }

  #seal(): void {
    const sinceMs = this.#batchSinceMs;
    if (sinceMs === undefined) return;
    for (const bytes of this.#pack(this.#batch)) {
      this.#writes.push({ bytes, isPartial: this.#isPartial, sinceMs });
      this.#writesBytes += bytes.length;
    }
    this.#batch = [];
    this.#batchSinceMs = undefined;
    this.#batchBytes = this.#pinnedBytes = 0;
  }
}
