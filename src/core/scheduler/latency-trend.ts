const WINDOW_SAMPLES = 20;
/** The time added to every sample, so that a few milliseconds more are no rise on a fast upstream. */
const JITTER_MS = 50;
const RISE_RATIO = 2;
const RISE_STANDARD_ERRORS = 3;
const RISEN_WINDOWS_MIN = 2;
/** The windows over which the baseline follows, so a lasting change becomes the new normal. */
const BASELINE_WINDOWS = 10;

/**
 * Tells a real rise in the time to first byte from noise. It compares logarithms, which a long tail
 * cannot drag, and asks more of an upstream whose times are widely spread.
 */
export class LatencyTrend {
  #window: { readonly tenant: string; readonly log: number }[] = [];
  #baseline = 0;
  #windows = 0;
  #risenWindows = 0;

  /** Takes a sample. If it confirms a rise, returns the tenants whose calls have slowed. */
  note(tenant: string, firstByteMs: number): string[] {
    const samples = this.#window;
    samples.push({ tenant, log: Math.log(Math.max(0, firstByteMs) + JITTER_MS) });
    if (samples.length < WINDOW_SAMPLES) return [];
    this.#window = [];

    const baseline = this.#baseline;
    const logs = samples.map(({ log }) => log);
    const mean = average(logs);
    const standardError = Math.sqrt(average(logs.map((log) => (log - mean) ** 2)) / logs.length);
    const margin = Math.max(Math.log(RISE_RATIO), RISE_STANDARD_ERRORS * standardError);
    const hasRisen = this.#windows > 0 && mean - this.#baseline > margin;
    this.#risenWindows = hasRisen ? this.#risenWindows + 1 : 0;
    this.#windows++;
    const span = hasRisen ? BASELINE_WINDOWS : Math.min(this.#windows, BASELINE_WINDOWS);
    this.#baseline += (mean - this.#baseline) / span;
    if (this.#risenWindows < RISEN_WINDOWS_MIN) return [];
    const meanOf = (name: string): number =>
      average(samples.filter((it) => it.tenant === name).map(({ log }) => log));
    const tenants = new Set(samples.map((it) => it.tenant));
    return [...tenants].filter((name) => meanOf(name) - baseline > Math.log(RISE_RATIO));
  }
}

function average(values: readonly number[]): number {
  return values.reduce((sum, value) => sum + value, 0) / values.length;
}
