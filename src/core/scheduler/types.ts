import type { Demand, Shortfall } from "../cost/fit.ts";
import type { Cost } from "../cost/observed-usage.ts";
import type { Meter, RateLimit } from "../limits/limit.ts";

/** The class that retries take, if an upstream has one of this name. */
export const RETRY_CLASS = "retry";

export interface TrafficClass {
  readonly name: string;
  readonly reservedSlots: number;
  readonly weight: number;
  readonly queueMax: number;
  readonly waitMsMax: number;
  /** Whether other classes may use its reserved slots while they are idle. */
  readonly lends: boolean;
}

export interface BreakerSettings {
  readonly failures: number;
  readonly cooldownMs: number;
}

/** What one upstream can take from all tenants together. Workers send it to the upstream's object. */
export interface Capacity {
  readonly rates: readonly RateLimit[];
  /** The ceiling on calls in flight. */
  readonly slots: number | undefined;
  readonly isAdaptive: boolean;
  /** Whether the unused part of a reservation comes back. */
  readonly refunds: boolean;
  /** The traffic classes. Without any, nothing waits. */
  readonly classes: readonly TrafficClass[];
  readonly breaker: BreakerSettings | undefined;
}

/** One attempt's request for a slot. Times are durations, as the Worker's clock is not the object's. */
export interface SlotRequest {
  readonly tenant: string;
  /** The weight of the tenant's plan in the fair queue. */
  readonly weight: number;
  /** The request's traffic class. Absent where the upstream has none. */
  readonly className: string | undefined;
  readonly model?: string;
  readonly requests: number;
  readonly slots: number;
  /**
   * The tokens and spend to reserve, where those apply. `spend` is infinite for a model without a
   * price.
   */
  readonly reserve: Required<Cost> | undefined;
  /** How much a call to a model may use. The upstream's rates go by this, where it is given. */
  readonly demand?: Demand;
  readonly isRetry: boolean;
  /** How much longer the caller will wait. */
  readonly patienceMs: number | undefined;
  /** The key by which a later request replaces this one while it waits. It includes tenant and user. */
  readonly supersedeKey: string | undefined;
  /** The time from the grant after which its slots are freed, as a backstop. */
  readonly lifetimeMs: number;
}

/** What a tenant's refill should be, for its calls to one model. */
export interface RefillSignal {
  /** The factor on the refill: 1, or less while the quota is short. */
  readonly refillFactor: number;
  /** How long the slowdown lasts, if not `SLOWDOWN_MS`. */
  readonly slowdownMs?: number;
}

export interface SlotGrant extends RefillSignal {
  readonly kind: "granted";
  readonly waitedMs: number;
  /** The cap to send, if the upstream's rates have lowered it. */
  readonly outputCap?: number;
  /** The id of what the call holds of the upstream's budgets. */
  readonly holdId?: string;
}

export interface Shed {
  readonly kind: "shed";
  readonly code:
    | "overloaded"
    | "queue_timeout"
    | "superseded"
    | "circuit_open"
    | "cost_exceeds_limit";
  /** A sentence for the caller that says why. */
  readonly reason: string;
  /** The wait before a retry. Absent for `superseded` and `cost_exceeds_limit`. */
  readonly retryAfterMs: number | undefined;
  /**
   * Whether the tenant's next request in this class would fare the same, whatever its size or
   * longest wait.
   */
  readonly isRepeatable: boolean;
  /** The model for which it is repeatable, if not for all. */
  readonly model?: string;
  /** The capacity rates that refused. */
  readonly violated?: readonly string[];
  /** The figures of the first of those, if it is a budget. */
  readonly budget?: Shortfall & { readonly meter: Meter };
}

export type Verdict = SlotGrant | Shed;

/** One of a provider's quotas, as its headers describe it. */
export interface Quota {
  /** How much of the quota is used, from 0 to 1. */
  readonly used: number;
  readonly resetMs?: number;
}

/** How the upstream met an attempt. One whose caller left before the answer has no outcome. */
export interface Outcome {
  /**
   * - `served`: any answer below 500 that is none of these.
   * - `throttled`: a 429 that waiting can cure. It cuts concurrency.
   * - `unpaid`: a 429 about billing, or an LLM provider's refusal of the operator's account.
   *   It says nothing of load or health.
   * - `overloaded`: 503, 529 or a time-out. It cuts concurrency, and is a failure.
   * - `failed`: another 5xx, or a reset.
   */
  readonly kind: "served" | "throttled" | "unpaid" | "overloaded" | "failed";
  /**
   * The time to the first byte. Absent where it mostly measures the length of the answer, as for a
   * plain LLM call.
   */
  readonly firstByteMs?: number;
  readonly retryAfterMs?: number;
  /** The fullest of the provider's quotas, from 0 to 1, if its headers say. */
  readonly quotaUsed?: number;
  /** All of the provider's quotas, the fullest first. */
  readonly quotas?: readonly Quota[];
}

/** How an attempt ended. */
export interface Closing {
  /** Whether the attempt was sent. One that was not gives back all that it was charged. */
  readonly wasSent: boolean;
  /** What the attempt used. A figure that is absent keeps its reservation. */
  readonly used: Cost;
  /** Whether the upstream reset in the middle of its answer. */
  readonly brokeOff: boolean;
}
