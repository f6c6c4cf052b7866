import { Conflator, type EmitEvent } from "./conflator.ts";
import { degrade, SAMPLES_PER_STEP, UNDEGRADED, type Level } from "./degradation.ts";
import { FlowGauge, type StreamBacklog } from "./gauge.ts";
import type { StreamOptions } from "./options.ts";
import { LOSSLESS, type EventClass } from "./rules.ts";

const SLOW_INTERVAL_MS = 2500;
const SLOW_STEP_PERCENT = 10;

/** A notice to the client that events are being held back, or that all of them have now been sent. */
export type DegradationNotice = "overloaded" | "recovered";

/** Runs a conflator at the pace that the stream's load allows. */
export class Throttle {
  levelMax: Level = 0;
  readonly conflator: Conflator;
  readonly #options: StreamOptions;
  readonly #notify: (notice: DegradationNotice) => void;
  readonly #gauge: FlowGauge;
  #state = UNDEGRADED;
  /**
   * Whether a replaceable event has come. Until then, the stream has nothing to hold back, and
   * needs no notice.
   */
  #hasCarriedReplaceable = false;
  #isFinished = false;

  constructor(
    options: StreamOptions,
    send: EmitEvent,
    notify: (notice: DegradationNotice) => void,
  ) {
    this.#options = options;
    this.#notify = notify;
    this.#gauge = new FlowGauge(options.degrade.afterMs / SAMPLES_PER_STEP, options.bufferBytes);
    this.conflator = new Conflator(options, send, () => this.#gauge.countEvent());
  }

  get level(): Level {
    return this.#state.level;
  }

  /** When `tick` next has something to do. A degraded stream must recover in silence too. */
  get nextDueMs(): number | undefined {
    const dueMs = this.conflator.nextDueMs;
    if (this.#state.level === 0) return dueMs;
    return Math.min(dueMs ?? Infinity, this.#gauge.startMs + this.#options.degrade.afterMs);
  }

  /** Sends or holds an event, and returns whether it was sent at once. */
  push(bytes: Uint8Array, eventClass: EventClass, nowMs: number, isUrgent: boolean): boolean {
    const isHolding = this.#state.level === 2;
    if (eventClass.kind !== "lossless") {
      if (isHolding && !this.#hasCarriedReplaceable) this.#notify("overloaded");
      this.#hasCarriedReplaceable = true;
      if (eventClass.bornAtMs !== undefined)
        this.#gauge.noteArrivalLag(nowMs - eventClass.bornAtMs);
      if (eventClass.kind === "progress" || isHolding)
        return this.conflator.pushReplaceable(bytes, eventClass, nowMs, isUrgent);
    }
    this.conflator.pushLossless(bytes, eventClass.kind === "lossless" ? eventClass : LOSSLESS);
    return true;
  }

  noteBacklog(backlog: StreamBacklog, nowMs: number): void {
    this.review(nowMs);
    this.#gauge.noteBacklog(backlog);
  }

  tick(nowMs: number): void {
    this.review(nowMs);
    this.conflator.releaseDue(nowMs);
  }

  /** Takes a step if the load up to now calls for one. */
  review(nowMs: number): void {
    const sample = this.#isFinished ? undefined : this.#gauge.read(nowMs);
    if (!sample) return;
    const previous = this.#state.level;
    this.#state = degrade(this.#state, sample, this.#options.degrade);
    const { level } = this.#state;
    if (level === previous) return;

    if (level > this.levelMax) this.levelMax = level;
    this.#pace(level, nowMs);
    if (!this.#hasCarriedReplaceable) return;
    if (level === 2) this.#notify("overloaded");
    if (previous === 2) this.#notify("recovered");
  }

  /** Sends what is held. From here on, nothing is degraded and no notice follows. */
  finish(nowMs: number): void {
    this.#isFinished = true;
    this.#state = UNDEGRADED;
    this.conflator.releaseAll();
    this.#pace(0, nowMs);
  }

  #pace(level: Level, nowMs: number): void {
    if (level === 2) return this.conflator.pause();
    const slow = {
      intervalMs: Math.max(this.#options.intervalMs, SLOW_INTERVAL_MS),
      stepPercent: Math.max(this.#options.stepPercent, SLOW_STEP_PERCENT),
    };
    this.conflator.setPace(level === 1 ? slow : this.#options, nowMs);
  }
}
