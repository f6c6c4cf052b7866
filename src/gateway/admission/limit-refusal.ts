import { INVALID_TOKEN } from "../../auth/credentials.ts";
import type { Call } from "../../core/limits/descriptor.ts";
import type { Refused } from "../../core/limits/limit-checker.ts";
import type { Meter } from "../../core/limits/limit.ts";
import type { Shed } from "../../core/scheduler/types.ts";
import { describeError, Refusal, type RefusalCode } from "../../lib/http/refusal.ts";
import { isOverloaded } from "../../runtime/objects.ts";
import type { Denied } from "../../state/tenant/rpc.ts";
import type { Exchange } from "../request/exchange.ts";
import { modelNotPriced, unpricedModel } from "./quote.ts";

const CODES: Readonly<Record<Meter, RefusalCode>> = {
  requests: "rate_limited",
  tokens: "rate_limited",
  spend: "rate_limited",
  concurrent: "too_many_concurrent",
  streams: "too_many_streams",
  jobs: "too_many_jobs",
};

const COMPLAINTS: Readonly<Record<Meter, string>> = {
  requests: "Too many requests",
  tokens: "Too many tokens",
  spend: "Too much spend",
  concurrent: "Too many requests at once",
  streams: "Too many open streams",
  jobs: "Too many unfinished jobs",
};

/** Words the ledger's answer. The violation with the longest wait speaks for all. */
export function limitRefusal({ violations }: Pick<Refused, "violations">): Refusal {
  const [{ name, meter, waitMs, isBalance }] = violations;
  const violated = violations.map((violation) => violation.name);
  if (isBalance) {
    const message = `The balance "${name}" cannot cover the request, and does not refill.`;
    return new Refusal("balance_exhausted", message, { violated });
  }
  if (waitMs === Infinity) {
    const message = `The request costs more than the limit "${name}" ever allows. Do not retry it.`;
    return new Refusal("cost_exceeds_limit", message, { violated });
  }
  const message = `${COMPLAINTS[meter]} for the limit "${name}". Retry in ${Math.ceil(waitMs / 1000)} s.`;
  return new Refusal(CODES[meter], message, { violated, retryAfterMs: waitMs });
}

/** The same for a request, which may have been refused for want of a price. */
export function refusalOf(
  refused: Pick<Refused, "violations">,
  calls: readonly Call[],
  upstream: string,
): Refusal {
  const unpriced = unpricedModel(calls);
  const budgets = refused.violations
    .filter(({ meter }) => meter === "spend")
    .map(({ name }) => name);
  return unpriced === undefined || budgets.length === 0
    ? limitRefusal(refused)
    : modelNotPriced(upstream, unpriced, budgets);
}

export function deniedRefusal({ code, message }: Denied): Refusal {
  return new Refusal(code, message, {
    headers:
      code === "unauthorized" ? { "www-authenticate": `Bearer ${INVALID_TOKEN}` } : undefined,
  });
}

export function limiterUnavailable(error: unknown): Refusal {
  const details = { retryAfterMs: 1000, cause: describeError(error) };
  return isOverloaded(error)
    ? new Refusal("overloaded", "The limiter is overloaded. Retry in 1 s.", details)
    : new Refusal("limiter_unavailable", "The limiter cannot be reached. Retry in 1 s.", details);
}

/** What `on_error` makes of an object that failed: a refusal, or nothing if the request goes on. */
export function withoutLimiter(exchange: Exchange, error: unknown): Refusal | undefined {
  const refusal = limiterUnavailable(error);
  // Admitting past an overloaded object would let a flood open the gate.
  if (refusal.code === "overloaded" || !exchange.route?.admitsOnError) return refusal;
  exchange.note({ unlimited: true, cause: refusal.details.cause });
  return undefined;
}

export function shedRefusal({ code, reason, retryAfterMs: waitMs, violated }: Shed): Refusal {
  if (waitMs === undefined) return new Refusal(code, reason, { violated });
  const retryAfterMs = Math.ceil(waitMs);
  return new Refusal(code, `${reason} Retry in ${Math.ceil(waitMs / 1000)} s.`, {
    violated,
    retryAfterMs,
  });
}
