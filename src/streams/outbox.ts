import { eventsFrame } from "./frames.ts";

/** Events share a frame up to this size, so that a burst costs few writes. */
export const BATCH_BYTES = 32 * 1024;

/** Whole events that wait for the client, in order. */
export class Outbox {
  bytes = 0;
  readonly #frames: { frame: Uint8Array; bytes: number }[] = [];
  #batch: Uint8Array[] = [];
  #batchBytes = 0;

  add(event: Uint8Array): void {
    if (this.#batchBytes + event.length > BATCH_BYTES) this.#seal();
    this.#batch.push(event);
    this.#batchBytes += event.length;
    this.bytes += event.length;
  }

  /** The next frame to write, if any. */
  take(): Uint8Array | undefined {
    if (this.#frames.length === 0) this.#seal();
    const next = this.#frames.shift();
    this.bytes -= next?.bytes ?? 0;
    return next?.frame;
  }

  #seal(): void {
    if (this.#batchBytes === 0) return;
    this.#frames.push({ frame: eventsFrame(this.#batch), bytes: this.#batchBytes });
    this.#batch = [];
    this.#batchBytes = 0;
  }
}
