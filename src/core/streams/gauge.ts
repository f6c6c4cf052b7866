/** The events that wait for the client. */
export interface StreamBacklog {
  readonly bytes: number;
  /** When the oldest of them began to wait. */
  readonly sinceMs: number | undefined;
}

/** How hard a stream was pressed for a stretch of time. */
export interface FlowSample {
  readonly durationMs: number;
  readonly eventsPerSecond: number;
  /** The greatest age at which an event arrived, by its rule's `time`. */
  readonly arrivalLagMs: number;
  /** How long the oldest event had waited for the client, at the stretch's end. */
  readonly waitMs: number;
  /** The share of the buffer in use, averaged over time, so that one large event does not count. */
  readonly bufferUse: number;
}

/** Sums up a stream's load. It needs no timer: a sample ends when it is next asked for. */
export class FlowGauge {
  /** When the sample that is being gathered began. */
  startMs = -Infinity;
  readonly #sampleMsMin: number;
  readonly #bufferBytes: number;
  #readAtMs = Infinity;
  #backlog: StreamBacklog = { bytes: 0, sinceMs: undefined };
  #events = 0;
  #arrivalLagMs = 0;
  #fullMs = 0;

  constructor(sampleMsMin: number, bufferBytes: number) {
    this.#sampleMsMin = sampleMsMin;
    this.#bufferBytes = bufferBytes;
  }

  countEvent(): void {
    this.#events++;
  }

  noteArrivalLag(lagMs: number): void {
    this.#arrivalLagMs = Math.max(this.#arrivalLagMs, lagMs);
  }

  /** Notes the backlog, which counts from the last `read` on. */
  noteBacklog(backlog: StreamBacklog): void {
    this.#backlog = backlog;
  }

  /** Ends the sample, if it is long enough. */
  read(nowMs: number): FlowSample | undefined {
    // The first reading, or a clock that stepped back.
    if (nowMs < this.#readAtMs) this.#restart(nowMs);
    const { bytes, sinceMs = nowMs } = this.#backlog;
    this.#fullMs += Math.min(1, bytes / this.#bufferBytes) * (nowMs - this.#readAtMs);
    this.#readAtMs = nowMs;

    const durationMs = nowMs - this.startMs;
    if (durationMs < this.#sampleMsMin) return undefined;
    const sample = {
      durationMs,
      eventsPerSecond: (this.#events * 1000) / durationMs,
      arrivalLagMs: this.#arrivalLagMs,
      waitMs: nowMs - sinceMs,
      bufferUse: this.#fullMs / durationMs,
    };
    this.#restart(nowMs);
    return sample;
  }

  #restart(nowMs: number): void {
    this.startMs = this.#readAtMs = nowMs;
    this.#events = this.#arrivalLagMs = this.#fullMs = 0;
  }
}
