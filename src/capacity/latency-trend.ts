const WINDOW_SAMPLES = 20;
/** Added to every sample, so that a few milliseconds more are no rise on a fast upstream. */
const JITTER_MS = 50;
const RISE_RATIO = 2;
const RISE_STANDARD_ERRORS = 3;
const RISEN_WINDOWS_MIN = 2;
/** The baseline follows, so a lasting change becomes the new normal. */
const BASELINE_WINDOWS = 10;

/**
 * Tells a real rise in the time to first byte from noise. It compares logarithms, which a long tail
 * cannot drag, and asks more of an upstream whose times are widely spread.
 */
export class LatencyTrend {
  #window: number[] = [];
  #baseline = 0;
  #windows = 0;
  #risenWindows = 0;

  /** Returns true when this sample completes the evidence of a rise. */
  note(firstByteMs: number): boolean {
    const logs = this.#window;
    if (logs.push(Math.log(Math.max(0, firstByteMs) + JITTER_MS)) < WINDOW_SAMPLES) return false;
    this.#window = [];

    const mean = average(logs);
    const standardError = Math.sqrt(average(logs.map((log) => (log - mean) ** 2)) / logs.length);
    const margin = Math.max(Math.log(RISE_RATIO), RISE_STANDARD_ERRORS * standardError);
    const hasRisen = this.#windows > 0 && mean - this.#baseline > margin;
    this.#risenWindows = hasRisen ? this.#risenWindows + 1 : 0;
    this.#windows++;
    const span = hasRisen ? BASELINE_WINDOWS : Math.min(this.#windows, BASELINE_WINDOWS);
    this.#baseline += (mean - this.#baseline) / span;
    return this.#risenWindows >= RISEN_WINDOWS_MIN;
  }
}

function average(values: readonly number[]): number {
  return values.reduce((sum, value) => sum + value, 0) / values.length;
}
