import type { Rate } from "../limits/algorithms/counter.ts";
import { createCounter } from "../limits/algorithms/index.ts";
import type { Refused } from "../limits/ledger.ts";

const RATE: Rate = {
  algorithm: "token-bucket",
  amount: 200,
  capacity: 200,
  period: { ms: 1000 },
  delayMsMax: 0,
};

/** The limit on a tenant's calls to `/_sluice`. It refills within a second, so it is not stored. */
export class OwnRouteLimit {
  readonly #counter = createCounter(RATE, 0);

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
