import { log, type LogEvent } from "../lib/util/log.ts";
import { sleep } from "../lib/util/sleep.ts";

const WINDOW_MS = 1000;
const COUNTED_TENANTS_MAX = 100;

type SkippedEvent = Extract<LogEvent, `${string}_skipped`>;

/** The most log lines of one kind that one isolate writes in a second. */
export interface Allowance {
  readonly perTenant: number;
  readonly inAll: number;
}

export const REFUSAL_LINES: Allowance = { perTenant: 5, inAll: 100 };
export const PROGRESS_LINES: Allowance = { perTenant: 5, inAll: 100 };
export const PLAIN_LINES: Allowance = { perTenant: 50, inAll: 200 };

/** Picks the lines of one kind to log, and counts the others, so that a flood cannot become a flood of logs. */
export class Sampler {
  readonly #skippedEvent: SkippedEvent;
  readonly #allowance: Allowance;
  #windowStartMs = -Infinity;
  #lines = 0;
  readonly #tenantLines = new Map<string | undefined, number>();
  /** The skipped lines by tenant. Callers without one, and tenants beyond the bound, are `undefined`. */
  readonly #skipped = new Map<string | undefined, number>();
  #flushRequestedAtMs = -Infinity;

  constructor(skippedEvent: SkippedEvent, allowance: Allowance) {
    this.#skippedEvent = skippedEvent;
    this.#allowance = allowance;
  }

  shouldLog(tenant: string | undefined, nowMs: number): boolean {
    if (Math.abs(nowMs - this.#windowStartMs) >= WINDOW_MS) {
      this.#windowStartMs = nowMs;
      this.#lines = 0;
      this.#tenantLines.clear();
    }
    const lines = this.#tenantLines.get(tenant) ?? 0;
    if (lines < this.#allowance.perTenant && this.#lines < this.#allowance.inAll) {
      this.#tenantLines.set(tenant, lines + 1);
      this.#lines++;
      return true;
    }
    const isCounted = this.#skipped.has(tenant) || this.#skipped.size < COUNTED_TENANTS_MAX;
    const key = isCounted ? tenant : undefined;
    this.#skipped.set(key, (this.#skipped.get(key) ?? 0) + 1);
    return false;
  }

  /** Logs the counts of skipped lines in a second, unless another request has just scheduled that. */
  flushSoon(nowMs: number): Promise<void> | undefined {
    if (nowMs - this.#flushRequestedAtMs < 2 * WINDOW_MS) return undefined;
    this.#flushRequestedAtMs = nowMs;
    return sleep(WINDOW_MS).then(() => {
      for (const [tenant, count] of this.#skipped) log(this.#skippedEvent, { tenant, count });
      this.#skipped.clear();
      this.#flushRequestedAtMs = -Infinity;
    });
  }
}
