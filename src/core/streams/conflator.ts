import { concat } from "../../lib/util/bytes.ts";
import type { StreamOptions } from "./options.ts";
import type { Lossless, Replaceable } from "./rules.ts";

/**
 * The most keys that a stream tracks. Beyond it, the key that was sent longest ago gives up what it
 * holds early and is forgotten.
 */
export const KEYS_PER_STREAM_MAX = 1024;

export type Pace = Pick<StreamOptions, "intervalMs" | "stepPercent">;

/** Sends an event on. `isOvertaken` says that a later event has already been sent. */
export type EmitEvent = (bytes: Uint8Array, isOvertaken: boolean, event?: Replaceable) => void;

type RouteOptions = Pace & Pick<StreamOptions, "bufferBytes">;

interface Held {
  bytes: Uint8Array;
  readonly event: Replaceable;
  readonly sequence: number;
}

interface Mark {
  readonly event: Replaceable;
  readonly atMs: number;
}

interface Track {
  /**
   * The event last sent. For a key that began in a pause it is the first event, though that was
   * held.
   */
  sent: Mark;
  /** What the route's own pace would have let through last. */
  counted: Mark;
  held?: Held;
}

const idOf = ({ group, key }: Replaceable): string => `${group}\n${key}`;

function isDue({ atMs }: Mark, nowMs: number, { intervalMs }: Pace): boolean {
  return nowMs - atMs >= intervalMs || nowMs < atMs;
}

function isWorthSending(last: Mark, { event, atMs }: Mark, pace: Pace): boolean {
  if (event.kind === "low-priority" || isDue(last, atMs, pace)) return true;
  if (event.stage !== last.event.stage) return true;
  if (event.percent === undefined || last.event.percent === undefined) return false;
  return event.percent - last.event.percent >= pace.stepPercent;
}

/** Lets the latest event per key win, and never makes another event wait for it. */
export class Conflator {
  heldBytes = 0;
  /** How many events a later one has replaced. */
  conflated = 0;
  readonly #route: RouteOptions;
  readonly #send: EmitEvent;
  readonly #count: () => void;
  /**
   * Each key's track, in the order in which the keys were last sent, which is also the order in
   * which they fall due.
   */
  readonly #tracks = new Map<string, Track>();
  /** The pace in force, or none in a pause. */
  #pace: Pace | undefined;
  #latest: Held | undefined;
  #sequence = 0;
  #sentSequence = 0;

  /**
   * Starts at the route's pace. `count` is called for each event that the route's own pace lets
   * through, whatever the pace is now. Counting what is sent would make every pause look like the
   * end of the load.
   */
  constructor(route: RouteOptions, send: EmitEvent, count: () => void) {
    this.#pace = this.#route = route;
    this.#send = send;
    this.#count = count;
  }

  /** When `releaseDue` next has something to do. */
  get nextDueMs(): number | undefined {
    if (this.heldBytes === 0 || !this.#pace) return undefined;
    for (const { held, sent } of this.#tracks.values()) {
      if (held) return sent.atMs + this.#pace.intervalMs;
    }
    return undefined;
  }

  /**
   * Holds replaceable events. Until `setPace`, only an ending, an urgent event or a bound lets a
   * replaceable event out.
   */
  pause(): void {
    this.#pace = undefined;
  }

  /** Sends what is due at the new pace, and after a pause all that is held. */
  setPace(pace: Pace, nowMs: number): void {
    if (!this.#pace) this.#releaseEach([...this.#tracks.values()], nowMs);
    this.#pace = pace;
    this.releaseDue(nowMs);
  }

  pushLossless(bytes: Uint8Array, { ends }: Lossless): void {
    if (ends === "all") this.releaseAll();
    else if (ends.length > 0) {
      this.#finish(({ group, key }) =>
        ends.some((e) => e.group === group && (e.key ?? key) === key),
      );
    }
    this.#sentSequence = ++this.#sequence;
    this.#count();
    this.#send(bytes, false);
  }

  /** Sends or holds a replaceable event, and returns whether it was sent at once. */
  pushReplaceable(
    bytes: Uint8Array,
    event: Replaceable,
    nowMs: number,
    isUrgent: boolean,
  ): boolean {
    const mark = { event, atMs: nowMs };
    const known = this.#tracks.get(idOf(event));
    const track = known ?? this.#begin(mark);
    const passes = (last: Mark, pace: Pace): boolean => !known || isWorthSending(last, mark, pace);
    if (passes(track.counted, this.#route)) {
      track.counted = mark;
      this.#count();
    }

    const held: Held = { bytes, event, sequence: ++this.#sequence };
    if (this.#takeHeld(track)) this.conflated++;
    const fits = this.heldBytes + bytes.length <= this.#route.bufferBytes;
    if (isUrgent || !fits || (this.#pace && passes(track.sent, this.#pace))) {
      this.#release(track, held, nowMs);
      return true;
    }
    // A copy, or the event would pin the whole chunk that it came in.
    held.bytes = bytes.slice();
    this.#latest = track.held = held;
    this.heldBytes += bytes.length;
    return false;
  }

  /** Completes the line end of the event that was held last. */
  extendLatest(tail: Uint8Array): void {
    if (!this.#latest) return;
    this.#latest.bytes = concat([this.#latest.bytes, tail]);
    this.heldBytes += tail.length;
  }

  releaseDue(nowMs: number): void {
    const pace = this.#pace;
    if (!pace) return;
    const due = [...this.#tracks.values()].filter(({ sent }) => isDue(sent, nowMs, pace));
    this.#releaseEach(due, nowMs);
  }

  releaseAll(): void {
    this.#finish(() => true);
  }

  #begin(first: Mark): Track {
    const [oldest] = this.#tracks.values();
    if (oldest && this.#tracks.size >= KEYS_PER_STREAM_MAX) this.#forget([oldest]);
    const track = { sent: first, counted: first };
    this.#tracks.set(idOf(first.event), track);
    return track;
  }

  #releaseEach(tracks: readonly Track[], nowMs: number): void {
    for (const { track, held } of this.#takeInOrder(tracks)) this.#release(track, held, nowMs);
  }

  #release(track: Track, held: Held, nowMs: number): void {
    const id = idOf(held.event);
    track.sent = { event: held.event, atMs: nowMs };
    this.#tracks.delete(id);
    this.#tracks.set(id, track);
    this.#emit(held);
  }

  #finish(isOver: (event: Replaceable) => boolean): void {
    this.#forget([...this.#tracks.values()].filter(({ sent }) => isOver(sent.event)));
  }

  #forget(tracks: readonly Track[]): void {
    for (const { held } of this.#takeInOrder(tracks)) this.#emit(held);
    for (const { sent } of tracks) this.#tracks.delete(idOf(sent.event));
  }

  #takeInOrder(tracks: readonly Track[]): { track: Track; held: Held }[] {
    const taken = tracks.flatMap((track) => {
      const held = this.#takeHeld(track);
      return held ? { track, held } : [];
    });
    return taken.toSorted((a, b) => a.held.sequence - b.held.sequence);
  }

  #takeHeld(track: Track): Held | undefined {
    const { held } = track;
    track.held = undefined;
    this.heldBytes -= held?.bytes.length ?? 0;
    if (this.#latest === held) this.#latest = undefined;
    return held;
  }

  #emit({ bytes, event, sequence }: Held): void {
    this.#send(bytes, sequence < this.#sentSequence, event);
    this.#sentSequence = Math.max(this.#sentSequence, sequence);
  }
}
