import { INVALID_TOKEN } from "../../auth/credentials.ts";
import { isOnlyHeld, type Shortfall } from "../../core/cost/fit.ts";
import { shown } from "../../core/cost/money.ts";
import type { Call, Descriptor } from "../../core/limits/descriptor.ts";
import type { Refused } from "../../core/limits/limit-checker.ts";
import type { LimitStatus, Meter, Violation } from "../../core/limits/limit.ts";
import type { Repeatable } from "../../core/limits/refusal-cache.ts";
import type { Shed } from "../../core/scheduler/types.ts";
import { Refusal, type RefusalCode, type RefusalDetails } from "../../lib/http/refusal.ts";
import type { Plan } from "../../policy/plans.ts";
import type { Denied } from "../../state/tenant/rpc.ts";
import type { NotGranted } from "./limiter.ts";
import { modelNotPriced, unpricedModel } from "./quote.ts";

/** Why an operation did not get to a target's upstream. */
export interface NotAdmitted {
  /**
   * - `declined`: the caller's own plan or limits refused it.
   * - `shed`: the upstream had no room, so a fallback may take it.
   * - `unowned`: it names state that this upstream did not store for its tenant, though a fallback may have.
   * - `final`: no other target may be tried.
   */
  readonly kind: "declined" | "shed" | "unowned" | "final";
  readonly refusal: Refusal;
  readonly limits: readonly LimitStatus[];
  /** Whether only limits on the one user refused it. */
  readonly isUsersOwn?: boolean;
  /** The answer of the limits, if they refused it. */
  readonly refused?: Pick<Refused, "violations"> & Repeatable & Pick<Plan, "varies">;
}

const CODES: Readonly<Record<Meter, RefusalCode>> = {
  requests: "rate_limited",
  tokens: "rate_limited",
  spend: "rate_limited",
  messages: "rate_limited",
  concurrent: "too_many_concurrent",
  streams: "too_many_streams",
  jobs: "too_many_jobs",
};

const COMPLAINTS: Readonly<Record<Meter, string>> = {
  requests: "Too many requests",
  tokens: "Too many tokens",
  spend: "Too much spend",
  messages: "Too many messages",
  concurrent: "Too many requests at once",
  streams: "Too many open streams",
  jobs: "Too many unfinished jobs",
};

/** A budget's figures as people read them, and the sentence that gives them. */
function figuresOf(
  meter: Meter,
  shortfall: Shortfall | undefined,
): [RefusalDetails["budget"], string] {
  if (!shortfall) return [undefined, ""];
  const needed = shown(shortfall.needed, meter);
  const free = shown(Math.max(0, shortfall.free), meter);
  const held = shown(shortfall.held, meter);
  const sentence = ` The request needs ${needed}, ${free} is free, and other calls hold ${held}.`;
  return [{ needed, free, held }, sentence];
}

const retryIn = (waitMs: number): string => `Retry in ${Math.ceil(waitMs / 1000)} s.`;

/** The refusal for limits that were exceeded. Its message names the one with the longest wait. */
export function limitRefusal({ violations }: Pick<Refused, "violations">): Refusal {
  const [{ name, meter, waitMs, isBalance, shortfall }] = violations;
  const [budget, figures] = figuresOf(meter, shortfall);
  const details = {
    violated: violations.map((violation) => violation.name),
    ...(budget && { budget }),
  };
  if (isBalance) {
    const message = `The balance "${name}" cannot cover the request, and does not refill.${figures}`;
    return new Refusal("balance_exhausted", message, details);
  }
  if (waitMs === Infinity) {
    const message = `The request costs more than the limit "${name}" ever allows.${figures} Do not retry it.`;
    return new Refusal("cost_exceeds_limit", message, details);
  }
  const [code, complaint]: [RefusalCode, string] =
    shortfall && isOnlyHeld(shortfall)
      ? ["budget_held", `Calls in flight hold the budget "${name}".`]
      : [CODES[meter], `${COMPLAINTS[meter]} for the limit "${name}".`];
  const message = `${complaint}${figures} ${retryIn(waitMs)}`;
  return new Refusal(code, message, { ...details, retryAfterMs: waitMs });
}

/** The refusal for limits over all tenants. It gives none of their figures, which tell of other tenants. */
function globalRefusal({ violations }: Pick<Refused, "violations">): Refusal {
  const [{ name, waitMs, isBalance }] = violations;
  const violated = violations.map((violation) => violation.name);
  if (waitMs === Infinity && !isBalance) {
    const message = `The request costs more than the service's limit "${name}" ever allows. Do not retry it.`;
    return new Refusal("cost_exceeds_limit", message, { violated });
  }
  const message = `The service as a whole has reached its limit "${name}".`;
  return isBalance
    ? new Refusal("overloaded", message, { violated })
    : new Refusal("overloaded", `${message} ${retryIn(waitMs)}`, {
        violated,
        retryAfterMs: waitMs,
      });
}

/** The refusal for a request that exceeded a `spend` limit only for want of a price, if it did. */
function unpricedRefusal(
  refused: Pick<Refused, "violations">,
  calls: readonly Call[],
  upstream: string,
): Refusal | undefined {
  const unpriced = unpricedModel(calls);
  const budgets = refused.violations
    .filter(({ meter }) => meter === "spend")
    .map(({ name }) => name);
  return unpriced === undefined || budgets.length === 0
    ? undefined
    : modelNotPriced(upstream, unpriced, budgets);
}

export function deniedRefusal({ code, message }: Denied): Refusal {
  return new Refusal(code, message, {
    headers:
      code === "unauthorized" ? { "www-authenticate": `Bearer ${INVALID_TOKEN}` } : undefined,
  });
}

function shedRefusal({
  code,
  reason,
  retryAfterMs: waitMs,
  violated,
  budget: lack,
}: Shed): Refusal {
  const [budget, figures] = lack ? figuresOf(lack.meter, lack) : [undefined, ""];
  const details = { violated, ...(budget && { budget }) };
  if (waitMs === undefined) return new Refusal(code, reason + figures, details);
  const message = `${reason}${figures} ${retryIn(waitMs)}`;
  const named = lack && isOnlyHeld(lack) ? "budget_held" : code;
  return new Refusal(named, message, { ...details, retryAfterMs: Math.ceil(waitMs) });
}

export function declined(refusal: Refusal): NotAdmitted {
  return { kind: "declined", refusal, limits: [] };
}

/** Whether every limit that a refusal names is one of `candidates` that counts by user. */
export function isUsersOwn(
  { details: { violated } }: Refusal,
  candidates: readonly Pick<Violation, "name" | "isPerUser">[],
  user: string | undefined,
): boolean {
  const perUser = candidates.filter((it) => it.isPerUser).map((it) => it.name);
  return user !== undefined && violated?.every((name) => perUser.includes(name)) === true;
}

/** Turns the answer of a limiter or of an upstream's gate into what the caller is told. */
export function notAdmitted(
  answer: NotGranted,
  { calls, user }: Pick<Descriptor, "calls" | "user">,
  upstream: string,
): NotAdmitted {
  switch (answer.kind) {
    case "refused": {
      const refusal = unpricedRefusal(answer, calls, upstream) ?? limitRefusal(answer);
      return {
        ...declined(refusal),
        limits: answer.readings,
        isUsersOwn: isUsersOwn(refusal, answer.violations, user),
        refused: answer,
      };
    }
    case "overloaded": {
      const refusal = unpricedRefusal(answer, calls, upstream) ?? globalRefusal(answer);
      return { ...declined(refusal), refused: answer };
    }
    case "denied":
      return declined(deniedRefusal(answer));
    case "unavailable":
      return declined(answer.refusal);
    case "shed": {
      const unpriced = answer.violated?.includes("spend") ? unpricedModel(calls) : undefined;
      if (unpriced !== undefined) return declined(modelNotPriced(upstream, unpriced, ["spend"]));
      return {
        kind: answer.code === "superseded" ? "final" : "shed",
        refusal: shedRefusal(answer),
        limits: [],
      };
    }
  }
}

/** The later status of a limit replaces the earlier one. */
export function mergeLimits(
  earlier: readonly LimitStatus[],
  later: readonly LimitStatus[],
): readonly LimitStatus[] {
  if (later === earlier) return later;
  return [...earlier.filter(({ name }) => !later.some((it) => it.name === name)), ...later];
}
