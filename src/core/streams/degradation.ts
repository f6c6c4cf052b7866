import type { FlowSample } from "./gauge.ts";
import type { StreamOptions } from "./options.ts";

/**
 * A level of degradation. 0 is normal. At 1 progress slows. At 2 progress and low-priority events
 * are held.
 */
export type Level = 0 | 1 | 2;

type Thresholds = StreamOptions["degrade"];

export interface Degradation {
  readonly level: Level;
  /** For how long the load has called for the next level up, and for the next level down. */
  readonly pressedMs: number;
  readonly calmMs: number;
}

export const UNDEGRADED: Degradation = { level: 0, pressedMs: 0, calmMs: 0 };

/** How many samples in a row a step up takes, so that one burst is not enough. */
export const SAMPLES_PER_STEP = 4;
/** How many times as long as a step up a step down takes. */
const CALM_FACTOR = 3;
/** The threshold for buffer use, beside the policy's for events and lag. */
const BUFFER_USE = 0.4;

/**
 * The steps from each level. Loads are multiples of the thresholds. A level is left at half the
 * load that led to it.
 */
const STEPS: Record<Level, Partial<Record<"up" | "down", { to: Level; load: number }>>> = {
  0: { up: { to: 1, load: 1 } },
  1: { up: { to: 2, load: 2 }, down: { to: 0, load: 0.5 } },
  2: { down: { to: 1, load: 1 } },
};

function upstreamLoad(sample: FlowSample, { eventsPerSecond, lagMs }: Thresholds): number {
  return Math.max(sample.eventsPerSecond / eventsPerSecond, sample.arrivalLagMs / lagMs);
}

function clientLoad(sample: FlowSample, { lagMs }: Thresholds): number {
  return Math.max(sample.bufferUse / BUFFER_USE, sample.waitMs / lagMs);
}

/** How much of the sample is known to have been spent at `load` or above. */
function timeAboveMs(sample: FlowSample, load: number, thresholds: Thresholds): number {
  const { durationMs, bufferUse, waitMs } = sample;
  const { afterMs, lagMs } = thresholds;
  if (bufferUse >= load * BUFFER_USE) return durationMs;
  const overdueMs = Math.min(durationMs, waitMs - load * lagMs);
  // Events may all have come at a sample's start, and a long sample is a pause in them.
  const isFlooded = durationMs <= afterMs && upstreamLoad(sample, thresholds) >= load;
  return Math.max(overdueMs, isFlooded ? afterMs / SAMPLES_PER_STEP : 0);
}

/** The state after one more sample. It moves by one level at most. */
export function degrade(
  state: Degradation,
  sample: FlowSample,
  thresholds: Thresholds,
): Degradation {
  const { up, down } = STEPS[state.level];
  const aboveMs = up ? timeAboveMs(sample, up.load, thresholds) : 0;
  const pressedMs = aboveMs > 0 ? state.pressedMs + aboveMs : 0;
  if (up && pressedMs >= thresholds.afterMs) return { ...UNDEGRADED, level: up.to };

  const load = Math.max(upstreamLoad(sample, thresholds), clientLoad(sample, thresholds));
  const calmMs = down && load < down.load ? state.calmMs + sample.durationMs : 0;
  if (down && calmMs >= CALM_FACTOR * thresholds.afterMs) return { ...UNDEGRADED, level: down.to };
  return { level: state.level, pressedMs, calmMs };
}
