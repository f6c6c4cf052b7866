export const REFUSAL_LINES_PER_TENANT_PER_SECOND = 5;
export const REFUSAL_LINES_PER_SECOND = 100;
const WINDOW_MS = 1000;
const COUNTED_TENANTS_MAX = 100;

export type LogFields = Readonly<Record<string, unknown>>;

/** One JSON object on one line, so nothing that a caller sends can forge another. */
export function log(event: string, fields: LogFields): void {
  console.log(JSON.stringify({ event, time: new Date().toISOString(), ...fields }));
}

/** Picks the refusals to log, and counts the others, so that a flood cannot become a flood of logs. */
export class RefusalSampler {
  #windowStartMs = -Infinity;
  #lines = 0;
  readonly #tenantLines = new Map<string | undefined, number>();
  /** Callers without a tenant, and tenants beyond the bound, count under `undefined`. */
  readonly #skipped = new Map<string | undefined, number>();
  #flushRequestedAtMs = -Infinity;

  shouldLog(tenant: string | undefined, nowMs: number): boolean {
    if (Math.abs(nowMs - this.#windowStartMs) >= WINDOW_MS) {
      this.#windowStartMs = nowMs;
      this.#lines = 0;
      this.#tenantLines.clear();
    }
    const lines = this.#tenantLines.get(tenant) ?? 0;
    if (lines < REFUSAL_LINES_PER_TENANT_PER_SECOND && this.#lines < REFUSAL_LINES_PER_SECOND) {
      this.#tenantLines.set(tenant, lines + 1);
      this.#lines++;
      return true;
    }
    const isCounted = this.#skipped.has(tenant) || this.#skipped.size < COUNTED_TENANTS_MAX;
    const key = isCounted ? tenant : undefined;
    this.#skipped.set(key, (this.#skipped.get(key) ?? 0) + 1);
    return false;
  }

  /** Logs the counts a second from now, unless another request has lately undertaken to. */
  flushSoon(nowMs: number): Promise<void> | undefined {
    if (nowMs - this.#flushRequestedAtMs < 2 * WINDOW_MS) return undefined;
    this.#flushRequestedAtMs = nowMs;
    return new Promise((resolve) => setTimeout(resolve, WINDOW_MS)).then(() => {
      for (const [tenant, count] of this.#skipped) log("refusals_skipped", { tenant, count });
      this.#skipped.clear();
      this.#flushRequestedAtMs = -Infinity;
    });
  }
}
