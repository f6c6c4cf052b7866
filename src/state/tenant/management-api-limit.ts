import type { Counter } from "../../core/limits/algorithms/counter.ts";
import { createCounter } from "../../core/limits/algorithms/index.ts";
import type { Refused } from "../../core/limits/limit-checker.ts";

const REQUESTS_PER_SECOND = 200;

/** The limit on a tenant's calls to `/_sluice`. It refills within a second, so it is not stored. */
export class ManagementApiLimit {
  readonly #counter: Counter;

  constructor(amount: number = REQUESTS_PER_SECOND) {
    const period = { ms: 1000 };
    this.#counter = createCounter(
      { algorithm: "token-bucket", amount, capacity: amount, period, delayMsMax: 0 },
      0,
    );
  }

  take(nowMs: number): Refused | undefined {
    this.#counter.advance(nowMs);
    const waitMs = this.#counter.waitMs(1);
    if (waitMs > 0) {
      const violation = { name: "_sluice", meter: "requests", waitMs } as const;
      return { kind: "refused", readings: [], violations: [violation] };
    }
    this.#counter.charge(1);
    return undefined;
  }
}
