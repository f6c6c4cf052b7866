import { concat } from "./bytes.ts";
import type { StreamOptions } from "./options.ts";
import type { Lossless, Progress } from "./rules.ts";

/** Beyond this, the key that was sent longest ago gives up its progress early and is forgotten. */
export const KEYS_PER_STREAM_MAX = 1024;

export type Pace = Pick<StreamOptions, "intervalMs" | "stepPercent" | "bufferBytes">;

/** `isOvertaken` says that a later event has already been sent. */
export type Send = (bytes: Uint8Array, isOvertaken: boolean, progress?: Progress) => void;

interface Held {
  bytes: Uint8Array;
  readonly progress: Progress;
  readonly sequence: number;
}

interface Track {
  readonly sent: Progress;
  readonly sentAtMs: number;
  held?: Held;
}

const idOf = ({ group, key }: { group: string; key?: string }): string => `${group}\n${key}`;

/** Lets the latest progress per key win, and never makes another event wait for it. */
export class Conflator {
  heldBytes = 0;
  readonly #pace: Pace;
  readonly #send: Send;
  /** In the order in which the keys were last sent, which is also the order in which they fall due. */
  readonly #tracks = new Map<string, Track>();
  #latest: Held | undefined;
  #sequence = 0;
  #sentSequence = 0;

  constructor(pace: Pace, send: Send) {
    this.#pace = pace;
    this.#send = send;
  }

  /** When `releaseDue` next has something to do. */
  get nextDueMs(): number | undefined {
    if (this.heldBytes === 0) return undefined;
    for (const { held, sentAtMs } of this.#tracks.values()) {
      if (held) return sentAtMs + this.#pace.intervalMs;
    }
    return undefined;
  }

  pushLossless(bytes: Uint8Array, { ends }: Lossless): void {
    if (ends === "all") this.releaseAll();
    else if (ends.length > 0) {
      this.#finish(({ group, key }) =>
        ends.some((e) => e.group === group && (e.key ?? key) === key),
      );
    }
    this.#sentSequence = ++this.#sequence;
    this.#send(bytes, false);
  }

  /** Returns whether the event was sent at once. */
  pushProgress(bytes: Uint8Array, progress: Progress, nowMs: number, isUrgent = false): boolean {
    const track = this.#tracks.get(idOf(progress));
    const held: Held = { bytes, progress, sequence: ++this.#sequence };
    if (track) this.#takeHeld(track);
    const fits = this.heldBytes + bytes.length <= this.#pace.bufferBytes;
    if (!track || isUrgent || !fits || this.#isDue(track, nowMs) || this.#isNews(track, progress)) {
      this.#release(held, nowMs);
      return true;
    }
    // A copy, or the event would pin the whole chunk that it came in.
    held.bytes = bytes.slice();
    this.#latest = track.held = held;
    this.heldBytes += bytes.length;
    return false;
  }

  /** Completes the line end of the progress that was held last. */
  extendLatest(tail: Uint8Array): void {
    if (!this.#latest) return;
    this.#latest.bytes = concat([this.#latest.bytes, tail]);
    this.heldBytes += tail.length;
  }

  releaseDue(nowMs: number): void {
    const due = [...this.#tracks.values()].filter((track) => this.#isDue(track, nowMs));
    for (const held of this.#takeInOrder(due)) this.#release(held, nowMs);
  }

  releaseAll(): void {
    this.#finish(() => true);
  }

  #isDue({ sentAtMs }: Track, nowMs: number): boolean {
    return nowMs - sentAtMs >= this.#pace.intervalMs || nowMs < sentAtMs;
  }

  #isNews({ sent }: Track, { percent, stage }: Progress): boolean {
    if (stage !== sent.stage) return true;
    if (percent === undefined || sent.percent === undefined) return false;
    return percent - sent.percent >= this.#pace.stepPercent;
  }

  #release(held: Held, nowMs: number): void {
    const id = idOf(held.progress);
    this.#tracks.delete(id);
    const [oldest] = this.#tracks.values();
    if (oldest && this.#tracks.size >= KEYS_PER_STREAM_MAX) this.#forget([oldest]);
    this.#tracks.set(id, { sent: held.progress, sentAtMs: nowMs });
    this.#emit(held);
  }

  #finish(isOver: (progress: Progress) => boolean): void {
    this.#forget([...this.#tracks.values()].filter(({ sent }) => isOver(sent)));
  }

  #forget(tracks: readonly Track[]): void {
    for (const held of this.#takeInOrder(tracks)) this.#emit(held);
    for (const { sent } of tracks) this.#tracks.delete(idOf(sent));
  }

  #takeInOrder(tracks: readonly Track[]): Held[] {
    const taken = tracks.flatMap((track) => this.#takeHeld(track) ?? []);
    return taken.toSorted((a, b) => a.sequence - b.sequence);
  }

  #takeHeld(track: Track): Held | undefined {
    const { held } = track;
    track.held = undefined;
    this.heldBytes -= held?.bytes.length ?? 0;
    if (this.#latest === held) this.#latest = undefined;
    return held;
  }

  #emit({ bytes, progress, sequence }: Held): void {
    this.#send(bytes, sequence < this.#sentSequence, progress);
    this.#sentSequence = Math.max(this.#sentSequence, sequence);
  }
}
