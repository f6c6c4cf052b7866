import type { Caller } from "../../auth/caller.ts";
import type { ChargedCost } from "../../core/cost/charge.ts";
import type { Descriptor } from "../../core/limits/descriptor.ts";
import type { KeepTerms } from "../../core/limits/hold.ts";
import type { Refused } from "../../core/limits/limit-checker.ts";
import type { CountMeter, LimitStatus } from "../../core/limits/limit.ts";
import type { Repeatable } from "../../core/limits/refusal-cache.ts";
import type { Amounts } from "../../core/limits/settlement.ts";
import type { Shed } from "../../core/scheduler/types.ts";
import type { Refusal } from "../../lib/http/refusal.ts";
import type { Plan } from "../../policy/plans.ts";
import type { JobCount } from "../../state/jobs/job.ts";
import type {
  Denied,
  HoldSettlement,
  PermitStub,
  Unowned,
  UpstreamFeedback,
} from "../../state/tenant/rpc.ts";
import type { Scope } from "../request/scope.ts";

export interface LimitRequest {
  /**
   * - `call`: charges every limit that applies.
   * - `stream`: takes only the slots of a stream that was not announced, and always gives a relay.
   * - `recheck`: takes nothing, and says whether the caller is still welcome.
   */
  readonly kind: "call" | "stream" | "recheck";
  readonly descriptor: Descriptor;
  /** False on a public route for which nobody pays. */
  readonly hasTenant: boolean;
  /** Whether the route's `on_error` lets the request past an object that fails. */
  readonly admitsOnError: boolean;
  /** Whether the clock may be far behind, so that nothing may be decided by it. */
  readonly isClockStale?: boolean;
}

/** What a tenant's limits have granted. Its scope gives it up at the latest. */
export interface Grant {
  readonly kind: "granted";
  readonly limits: readonly LimitStatus[];
  /** Where `[limits]` stands. No caller may be shown it, as it tells of other tenants. */
  readonly globalLimits?: readonly LimitStatus[];
  /** How long a leaky bucket holds the request back. */
  readonly delayMs: number;
  /** Whether it holds only control messages that the allowance covers, which skip the upstream's queue. */
  readonly isExempt?: boolean;
  /** Whether `on_error` gave it, in place of an object that failed. */
  readonly isUnlimited?: boolean;
  /** The output cap to send, if the call's own had to be lowered. */
  readonly outputCap?: number;
  /** Whether the tenant's object has found the ids that the request names to be the tenant's. */
  readonly ownsIds?: boolean;
  /** Whether it is for a WebSocket that a `messages` limit applies to. */
  readonly limitsMessages?: boolean;
  /** The `jobs` limits of a submission, which the Jobs object counts. */
  readonly jobCounts?: readonly JobCount[];
  /** The permit that can relay a stream through the tenant's object, while one is held. */
  readonly relay?: PermitStub;
  /** The call's hold, if an object has one. */
  readonly hold?: {
    /** Whether the tenant's object has it, and will store its charge. */
    readonly isInLedger: boolean;
    /** Extends it. `soFar` is what the call costs if the hold then expires. */
    renew(soFar: ChargedCost): void;
    /** Ends it ahead of the grant, whose slots stay taken. It never rejects. */
    settle(cost: ChargedCost): Promise<void>;
  };
  /**
   * Moves its slots, tokens and spend to stored holds, and names the tenants' objects that now have
   * one. `settle` still ends them, but the end of the scope does not.
   */
  keep?(terms: KeepTerms): Promise<readonly string[]>;
  /** Gives one kind of slot back early. Resolves when the objects know, if any must. */
  release(meter: CountMeter): Promise<unknown> | undefined;
  /** Gives back a slot that came from a lease, which an object cannot free for a request that `replaces` it. */
  releaseLeasedSlot?(): Promise<unknown> | undefined;
  /**
   * Ends the grant at what was used. Without anything to correct, it is only given up, unless
   * `isAwaited` asks for a promise that resolves once the tenant's object knows. `ending` settles the hold.
   */
  settle(
    used: Amounts,
    feedback: UpstreamFeedback,
    isAwaited: boolean,
    ending?: Omit<HoldSettlement, "id">,
  ): Promise<void> | undefined;
}

/** A grant that holds nothing. */
export const FREE_GRANT: Grant = {
  kind: "granted",
  limits: [],
  delayMs: 0,
  release: () => undefined,
  settle: () => undefined,
};

export const NO_FEEDBACK: UpstreamFeedback = { refillFactor: 1 };

/** Ends a grant as if it had never been given. Resolves when its object knows, and never rejects. */
export function refund(grant: Grant): Promise<void> | undefined {
  return grant.settle({ requests: 0, tokens: 0, spend: 0 }, NO_FEEDBACK, true, {})?.catch(() => {});
}

/** Every limit that a grant counts against, those over all tenants too. */
export function allLimitsOf({ limits, globalLimits = [] }: Grant): LimitStatus[] {
  return [...limits, ...globalLimits];
}

/** The request was routed by a plan that is not its tenant's. Nothing was charged, and it starts again. */
export const STALE_PLAN = { kind: "stale-plan" } as const;
export type StalePlan = typeof STALE_PLAN;

/** The tenant's object failed. */
export interface Unavailable {
  readonly kind: "unavailable";
  readonly refusal: Refusal;
}

/** A limit over all tenants refused. */
export interface Overloaded extends Pick<Refused, "violations">, Repeatable {
  readonly kind: "overloaded";
}

export type NotGranted =
  | (Refused & Repeatable & Pick<Plan, "varies">)
  | Denied
  | Shed
  | Overloaded
  | Unavailable;

export type LimitAnswer = Grant | NotGranted | StalePlan | Unowned;

/** A tenant's limits. Leases, the refusal cache and `on_error` each wrap the limiter that calls the tenant's object. */
export interface Limiter {
  acquire(request: LimitRequest, scope: Scope): Promise<LimitAnswer>;
  /** What `acquire` would answer a call now, if the Worker can tell without an object. It takes nothing. */
  foresee?(request: LimitRequest): "granted" | "refused" | undefined;
  /** Whether the operator has assigned another plan. Asked before a refusal that rests on the plan alone. */
  isPlanStale(caller: Caller): Promise<boolean>;
}

const PLAN_GUESSES_MAX = 3;

/** Runs `work` again for as long as it finds that it went by an outdated plan. */
export async function withCurrentPlan<Result>(
  work: () => Promise<Result | StalePlan>,
): Promise<Result> {
  for (let guess = 0; guess < PLAN_GUESSES_MAX; guess++) {
    const result = await work();
    if (result !== STALE_PLAN) return result as Result;
  }
  throw new Error("The tenant's plan kept changing");
}
