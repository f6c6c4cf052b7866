import type { KeepTerms } from "../../core/limits/hold.ts";
import { PRESSURE_FROM, QuotaPressure } from "../../core/scheduler/quota.ts";
import { RetryBudget } from "../../core/scheduler/retry-budget.ts";
import { crowdedOut } from "../../core/scheduler/sheds.ts";
import type {
  Capacity,
  Closing,
  Outcome,
  RefillSignal,
  Shed,
  SlotRequest,
} from "../../core/scheduler/types.ts";
import { Refusal } from "../../lib/http/refusal.ts";
import type { Upstream } from "../../policy/upstreams.ts";
import type { Env } from "../../runtime/env.ts";
import { upstreamObject } from "../../runtime/objects.ts";
import type { Cancellation } from "../request/cancellation.ts";
import type { Scope } from "../request/scope.ts";
import { refuseOnError } from "./on-error.ts";

/** One attempt's place at its upstream. */
export interface Ticket {
  readonly kind: "granted";
  readonly waitedMs: number;
  readonly hasQueued: boolean;
  /** The cap to send, if the upstream's rates have lowered it. */
  readonly outputCap?: number;
  /** How much the upstream's quota asks the tenant to slow down, as of the grant. */
  readonly refill?: RefillSignal;
  /** Tells how the upstream met the attempt. Resolves with a new signal, if that could have changed it. */
  report(outcome: Outcome): Promise<RefillSignal> | RefillSignal | undefined;
  releaseSlots(): void;
  /** Has the upstream's object store the place. `close` still ends it, but the end of the scope does not. */
  keep?(terms: KeepTerms): Promise<void>;
  /** Gives the place up. Resolves when the upstream's object knows, if it has one. */
  close(closing: Closing): Promise<void> | undefined;
}

/** An upstream's capacity, which all tenants share. */
export interface UpstreamGate {
  /** Waits for a place. If `wanted`, or without it the request, is canceled first, the ticket holds nothing. */
  acquire(
    request: SlotRequest,
    scope: Scope,
    admitsOnError: boolean,
    wanted?: Cancellation,
  ): Promise<Ticket | Shed | Refusal>;
  /** What a tenant's refill should be multiplied by, as far as the Worker knows by itself. */
  refillFactor(tenant: string, model: string | undefined): number;
}

export const UNSENT: Closing = { wasSent: false, used: {}, brokeOff: false };
const RETRIES_SPENT = crowdedOut("retriesSpent", 1000, false);

export function isTicket(answer: Ticket | Shed | Refusal): answer is Ticket {
  return !(answer instanceof Refusal) && answer.kind === "granted";
}

export function isShed(answer: Ticket | Shed | Refusal): answer is Shed {
  return !(answer instanceof Refusal) && answer.kind === "shed";
}

/** A ticket that holds nothing. */
export const FREE_TICKET: Ticket = {
  kind: "granted",
  waitedMs: 0,
  hasQueued: false,
  report: () => undefined,
  releaseSlots: () => {},
  close: () => undefined,
};

/** The gate of an upstream without an object. It only budgets retries and heeds quota headers, in this isolate. */
export function localGate({ retries }: Upstream): UpstreamGate {
  const retryBudget = new RetryBudget();
  const pressure = new QuotaPressure();

  function report(request: SlotRequest, outcome: Outcome): RefillSignal | undefined {
    if (!outcome.quotas?.length) return undefined;
    pressure.noteHeaders(request, outcome, Date.now());
    pressure.noteUse(request, request.reserve?.tokens ?? request.requests, Date.now());
    return pressure.slowdownOf(request, Date.now());
  }

  return {
    refillFactor: (tenant, model) => pressure.refillFactor(tenant, Date.now(), model),
    acquire(request) {
      const { tenant, isRetry } = request;
      if (isRetry && !retryBudget.takeRetry(Date.now(), tenant))
        return Promise.resolve(RETRIES_SPENT);
      if (!isRetry && retries > 0) retryBudget.noteFirstAttempt(Date.now(), tenant);
      return Promise.resolve({ ...FREE_TICKET, report: (outcome) => report(request, outcome) });
    },
  };
}

/** The gate of an upstream whose Durable Object holds its slots, rates, queues and breaker. */
export function objectGate(env: Env, name: string, capacity: Capacity): UpstreamGate {
  return {
    refillFactor: () => 1,
    async acquire(request, scope, admitsOnError, wanted = scope.cancellation) {
      let hasQueued = false;
      let holdId: string | undefined;
      let close: Ticket["close"] = () => undefined;
      try {
        const arrival = await upstreamObject(env, name).acquire(name, request, capacity);
        let { ticket } = arrival;
        hasQueued = "decided" in arrival;
        close = (closing) => {
          const closed = ticket?.close(closing).catch((error: unknown) => {
            if (holdId === undefined) throw error;
            return upstreamObject(env, name).settleHold(name, holdId, closing, capacity);
          });
          if (closed) scope.waitUntil(closed);
          ticket = undefined;
          arrival[Symbol.dispose]();
          return closed;
        };
        const verdict =
          "verdict" in arrival ? arrival.verdict : await wanted.race(arrival.decided());
        if (verdict?.kind !== "granted") {
          void close(UNSENT);
          return verdict ?? FREE_TICKET;
        }
        const { waitedMs, refillFactor, outputCap } = verdict;
        ({ holdId } = verdict);
        const report: Ticket["report"] = (outcome) => {
          const reply = ticket?.report(outcome).catch(() => refillFactor);
          const [fullest] = outcome.quotas ?? [];
          if (fullest && fullest.used > PRESSURE_FROM)
            return reply?.then((factor) => ({ refillFactor: factor, slowdownMs: fullest.resetMs }));
          // An answer that cannot change the refill is not worth waiting for.
          if (reply) scope.waitUntil(reply);
          return undefined;
        };
        const releaseSlots = (): void => ticket && scope.waitUntil(ticket.releaseSlots());
        const keep: Ticket["keep"] = async (terms) => {
          // Clean-ups run the latest first, and the admission's own may still close the ticket.
          scope.defer(() => queueMicrotask(() => arrival[Symbol.dispose]()));
          await ticket?.keep(terms);
        };
        return {
          kind: "granted",
          keep,
          waitedMs,
          hasQueued,
          outputCap,
          refill: verdict,
          report,
          releaseSlots,
          close,
        };
      } catch (error) {
        void close(UNSENT);
        // Under `on_error = "admit"`, a restart would otherwise release the whole queue at once.
        return refuseOnError(error, admitsOnError && !hasQueued, scope) ?? FREE_TICKET;
      }
    },
  };
}
