import type { Cost } from "../cost/observed-usage.ts";
import type { RateLimit } from "../limits/limit.ts";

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
  /** Without any, nothing waits. */
  readonly classes: readonly TrafficClass[];
  readonly breaker: BreakerSettings | undefined;
}

/** One attempt's request for a place. Times are durations, as the Worker's clock is not the object's. */
export interface SlotRequest {
  readonly tenant: string;
  /** Its plan's. */
  readonly weight: number;
  /** Absent where the upstream has no classes. */
  readonly className: string | undefined;
  readonly model?: string;
  readonly requests: number;
  readonly slots: number;
  /** Absent where tokens and spend do not apply. `spend` is infinite for a model without a price. */
  readonly reserve: Required<Cost> | undefined;
  readonly isRetry: boolean;
  /** How much longer the caller will wait. */
  readonly patienceMs: number | undefined;
  /** A later ask with the same value replaces this one while it waits. It includes tenant and user. */
  readonly supersedeKey: string | undefined;
  /** From the grant, the backstop after which its slots are freed. */
  readonly lifetimeMs: number;
}

/** What a tenant's refill should be, for its calls to one model. */
export interface RefillSignal {
  /** It is multiplied by this: 1, or less while the quota is short. */
  readonly refillFactor: number;
  /** For how long, if not for `SLOWDOWN_MS`. */
  readonly slowdownMs?: number;
}

export interface Grant extends RefillSignal {
  readonly kind: "granted";
  readonly waitedMs: number;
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
  /** Absent for `superseded` and `cost_exceeds_limit`. */
  readonly retryAfterMs: number | undefined;
  /** Whether the tenant's next ask in this class would fare the same, whatever its size or patience. */
  readonly isRepeatable: boolean;
  /** It is repeatable for this model only. */
  readonly model?: string;
  /** The capacity rates that refused. */
  readonly violated?: readonly string[];
}

export type Verdict = Grant | Shed;

/** One of a provider's quotas, as its headers describe it. */
export interface Quota {
  /** From 0 to 1. */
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
  /** Absent where it mostly measures the length of the answer, as for a plain LLM call. */
  readonly firstByteMs?: number;
  readonly retryAfterMs?: number;
  /** The fullest of the provider's quotas, from 0 to 1, if its headers say. */
  readonly quotaUsed?: number;
  /** All of them, the fullest first. */
  readonly quotas?: readonly Quota[];
}

/** How an attempt ended. */
export interface Closing {
  /** Whether it was sent. One that was not gives back all that it was charged. */
  readonly wasSent: boolean;
  /** A figure that is absent keeps its reservation. */
  readonly used: Cost;
  /** The upstream reset in the middle of its answer. */
  readonly brokeOff: boolean;
}
