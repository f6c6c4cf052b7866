/// <reference lib="esnext.disposable" preserve="true" />
import { costOf, type Usage } from "../core/cost/usage-report.ts";
import { RefusalError } from "../lib/http/refusal.ts";

/** How many renewals fit into a hold's life, so that one or two may fail. */
const RENEWALS_PER_TTL = 3;
const RENEW_RETRY_MS_MAX = 1000;

/**
 * Permission to do a piece of work. It renews itself. Disposing of it frees its slots and settles its usage.
 *
 * @example
 * await using permit = await limiter.acquire({ tenant: "acme", reserve: { tokens: 2000 } });
 * const { tokens } = await summarize(text, { signal: permit.signal });
 * permit.reportUsage({ tokens });
 */
export interface Permit extends AsyncDisposable {
  /** The hold's id. Absent if nothing is held. */
  readonly id: string | undefined;
  readonly requestId: string;
  readonly tenant: string;
  readonly plan: string;
  readonly isAnonymous: boolean;
  readonly user: string | undefined;
  readonly team: string | undefined;
  readonly route: string;
  /** The upstream that has room for the work. In a pool, it is the chosen member. */
  readonly upstream: string;
  /** The model to call, which the route may have replaced. */
  readonly model: string | undefined;
  /** The limits that applied, as the admission left them. */
  readonly limits: readonly {
    readonly name: string;
    readonly meter: string;
    readonly mode: "enforce" | "shadow";
    readonly limit: number;
    readonly remaining: number;
  }[];
  /** Aborts when the hold is lost: it could not be renewed in time, or the gateway refused to renew it. */
  readonly signal: AbortSignal;
  /** Charges this in place of the reservation. A later figure replaces an earlier one, until the permit is settled. */
  readonly reportUsage: (usage: Usage) => void;
  /** Counts the work towards the upstream's breaker, and refunds the tokens and spend that were not reported. */
  readonly fail: () => void;
  /** Disposes of the permit, for code without `await using`. Only the first call counts. */
  readonly settle: () => Promise<void>;
}

/** The gateway's answer to an acquire. */
export interface Acquired extends Pick<
  Permit,
  "tenant" | "plan" | "route" | "upstream" | "limits"
> {
  readonly model?: string;
  readonly id?: string;
  readonly ttl_ms?: number;
  readonly metered: boolean;
  readonly request_id: string;
}

/** The calls that a permit makes about its hold. */
export interface HoldCalls {
  /** Tries once, and resolves with the hold's new life in milliseconds. */
  renew(id: string, signal: AbortSignal): Promise<number>;
  settle(id: string, ending: Usage & { failed: boolean; unused?: boolean }): Promise<void>;
}

/** Sets a timer that does not keep Node's process alive. */
function inBackground(work: () => void, afterMs: number): ReturnType<typeof setTimeout> {
  const timer = setTimeout(work, afterMs);
  (timer as { unref?: () => void }).unref?.();
  return timer;
}

/** Renews a hold until the result is called. `onLost` gets the reason if the hold ends before that. */
function keepRenewing(
  renew: (signal: AbortSignal) => Promise<number>,
  ttlMs: number,
  onLost: (reason: unknown) => void,
): () => void {
  const pauseMs = ttlMs / RENEWALS_PER_TTL;
  let isStopped = false;
  let cause: unknown;
  let renewal = inBackground(() => void attempt(), pauseMs);
  let expiry = inBackground(expire, ttlMs);
  let inFlight: AbortController | undefined;

  function stop(): void {
    isStopped = true;
    clearTimeout(renewal);
    clearTimeout(expiry);
    inFlight?.abort();
  }

  function expire(): void {
    stop();
    onLost(new Error("The hold has expired.", { cause }));
  }

  async function attempt(): Promise<void> {
    const controller = (inFlight = new AbortController());
    renewal = inBackground(() => controller.abort(), pauseMs);
    // The gateway counts from some moment after this one.
    const sentAtMs = performance.now();
    const answer = await renew(controller.signal).catch((error: unknown) => ({ error }));
    if (isStopped) return;
    clearTimeout(renewal);
    if (typeof answer === "number") {
      cause = undefined;
      clearTimeout(expiry);
      expiry = inBackground(expire, sentAtMs + answer - performance.now());
      renewal = inBackground(() => void attempt(), pauseMs);
    } else if (answer.error instanceof RefusalError && answer.error.status < 500) {
      stop();
      onLost(answer.error);
    } else {
      cause = answer.error;
      renewal = inBackground(() => void attempt(), Math.min(RENEW_RETRY_MS_MAX, pauseMs / 2));
    }
  }

  return stop;
}

export function permitOf(
  acquired: Acquired,
  { user, team, isAnonymous = false }: { user?: string; team?: string; isAnonymous?: boolean },
  calls: HoldCalls,
): Permit {
  const { id, ttl_ms: ttlMs = 0, metered, tenant, plan, route, upstream, model, limits } = acquired;
  const lost = new AbortController();
  const stopRenewing =
    id === undefined
      ? undefined
      : keepRenewing(
          (signal) => calls.renew(id, signal),
          ttlMs,
          (reason) => lost.abort(reason),
        );
  const ending: { tokens?: number; spend?: number; failed: boolean } = { failed: false };
  let settled: Promise<void> | undefined;
  const settle = (): Promise<void> => {
    stopRenewing?.();
    return (settled ??= id === undefined ? Promise.resolve() : calls.settle(id, { ...ending }));
  };
  return {
    id,
    requestId: acquired.request_id,
    tenant,
    plan,
    isAnonymous,
    user: user || undefined,
    team: team || undefined,
    route,
    upstream,
    model,
    limits,
    signal: lost.signal,
    reportUsage(usage) {
      if (!metered)
        throw new Error(
          "The work takes no usage report: give it a reserve, such as { tokens: 0 }.",
        );
      // A wrong figure throws here, where its code is, and does not spoil the settlement.
      costOf(usage);
      ending.tokens = usage.tokens ?? ending.tokens;
      ending.spend = usage.spend ?? ending.spend;
    },
    fail: () => void (ending.failed = true),
    settle,
    [Symbol.asyncDispose]: settle,
  };
}
