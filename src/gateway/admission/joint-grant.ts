import type { KeepTerms } from "../../core/limits/hold.ts";
import type { CountMeter } from "../../core/limits/limit.ts";
import { NO_FEEDBACK, type Grant } from "./limiter.ts";

/** Waits for whichever of the two objects had to be told. */
function both<Told>(own?: Promise<Told>, global?: Promise<Told>): Promise<Told | void> | undefined {
  return own && global ? Promise.allSettled([own, global]).then(() => {}) : (own ?? global);
}

function jointHold(own: Grant["hold"], global: Grant["hold"]): Grant["hold"] {
  if (!global) return own;
  return {
    isInLedger: own?.isInLedger ?? false,
    renew(soFar) {
      own?.renew(soFar);
      global.renew(soFar);
    },
    async settle(cost) {
      await Promise.all([own?.settle(cost), global.settle(cost)]);
    },
  };
}

/** What a tenant's limits and `[limits]` have both granted. Its caller is shown only the tenant's. */
export class JointGrant implements Grant {
  readonly kind = "granted";
  readonly limits: Grant["limits"];
  readonly globalLimits: Grant["limits"];
  readonly delayMs: number;
  readonly isUnlimited: Grant["isUnlimited"];
  readonly outputCap: Grant["outputCap"];
  readonly ownsIds: Grant["ownsIds"];
  readonly limitsMessages: Grant["limitsMessages"];
  readonly jobCounts: Grant["jobCounts"];
  readonly hold: Grant["hold"];
  readonly #own: Grant;
  readonly #global: Grant;

  constructor(own: Grant, global: Grant) {
    this.#own = own;
    this.#global = global;
    this.limits = own.limits;
    this.globalLimits = global.limits;
    this.delayMs = Math.max(own.delayMs, global.delayMs);
    this.isUnlimited = own.isUnlimited;
    this.outputCap =
      own.outputCap === undefined
        ? global.outputCap
        : Math.min(own.outputCap, global.outputCap ?? Infinity);
    this.ownsIds = own.ownsIds;
    this.limitsMessages = own.limitsMessages;
    this.jobCounts = own.jobCounts;
    this.hold = jointHold(own.hold, global.hold);
  }

  get relay(): Grant["relay"] {
    return this.#own.relay;
  }

  async keep(terms: KeepTerms): Promise<readonly string[]> {
    const own = (await this.#own.keep?.(terms)) ?? [];
    return [...own, ...((await this.#global.keep?.(terms)) ?? [])];
  }

  release(meter: CountMeter): Promise<unknown> | undefined {
    return both(this.#own.release(meter), this.#global.release(meter));
  }

  releaseLeasedSlot(): Promise<unknown> | undefined {
    return both(this.#own.releaseLeasedSlot?.(), this.#global.releaseLeasedSlot?.());
  }

  settle(...settlement: Parameters<Grant["settle"]>): Promise<void> | undefined {
    const [used, , isAwaited, ending] = settlement;
    const own = this.#own.settle(...settlement);
    // One upstream's trouble must not slow the limit over all, and ids are their tenant's.
    const global = this.#global.settle(
      this.#global.hold ? used : { requests: used.requests },
      NO_FEEDBACK,
      isAwaited,
      ending && { cost: ending.cost },
    );
    return both(own, global);
  }
}
