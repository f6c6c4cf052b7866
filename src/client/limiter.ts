import type { Usage } from "../core/cost/usage-report.ts";
import { Refusal, RefusalError, type RefusalCode } from "../lib/http/refusal.ts";
import { createFetch, globalFetch, type Fetch } from "./fetch.ts";
import { permitOf, type Acquired, type HoldCalls, type Permit } from "./permit.ts";

/** How long one try at a settlement may take. */
const SETTLE_MS_MAX = 10_000;

/**
 * A piece of work, in the terms that limits are written in.
 *
 * @example
 * const work: Work = { tenant: "acme", tool: "export", reserve: { tokens: 2000 }, waitMs: 5000 };
 */
export interface Work {
  readonly tenant: string;
  readonly user?: string;
  readonly team?: string;
  /** The caller's plan. It ranks below the operator's assignment and `[tenants]`. */
  readonly plan?: string;
  /** Whether `tenant` is an anonymous caller's, on the `auth.anonymous` plan. */
  readonly isAnonymous?: boolean;
  /** The route whose limits, upstream and defaults apply. Without one, the work counts as the route `app`. */
  readonly route?: string;
  readonly session?: string;
  readonly tool?: string;
  readonly model?: string;
  /** The requests and slots that the work takes. This, `reserve` and `class` replace the route's. */
  readonly cost?: number;
  readonly reserve?: Usage;
  readonly class?: string;
  /** Whether it also takes a slot of the `streams` limits. */
  readonly isStream?: boolean;
  /** The longest wait in the upstream's queue, if less than the class allows. */
  readonly waitMs?: number;
  /** How long the hold outlives a process that has died, from 1,000 to 3,600,000. By default 30,000. */
  readonly ttlMs?: number;
}

/**
 * Where the gateway is, and how to call it.
 *
 * @example
 * const options: LimiterOptions = { url: "https://gate.example.com", token: serviceToken };
 */
export interface LimiterOptions {
  /** The gateway's address, without `/_sluice`. */
  readonly url: string | URL;
  /** The secret `SERVICE_TOKEN`. */
  readonly token: string;
  /** Makes each call. By default the global `fetch`. */
  readonly fetch?: Fetch;
  /** Called if a permit could not be settled, so that its hold is left to expire. By default it logs the error. */
  readonly onUnsettled?: (
    error: unknown,
    hold: { id: string } & Usage & { failed: boolean; unused?: boolean },
  ) => void;
}

/**
 * A gateway's limits, for a server that is not behind it.
 *
 * @example
 * const exportFor = async (limiter: Limiter, tenant: string) => {
 *   await using permit = await limiter.acquire({ tenant });
 * };
 */
export interface Limiter {
  /** Admits work, or rejects with a `RefusalError`. Aborting `signal` gives up the wait. */
  acquire(work: Work, options?: { readonly signal?: AbortSignal }): Promise<Permit>;
}

interface Problem {
  readonly code?: string;
  readonly detail?: string;
  readonly request_id?: string;
  readonly retry_after_ms?: number;
  readonly "violated-policies"?: string[];
}

/** The body of a success. Any other answer throws. */
async function read<Body>(response: Response): Promise<Body> {
  if (response.ok) return (await response.json()) as Body;
  const problem = (await response.json().catch(() => undefined)) as Problem | undefined;
  if (problem?.code === undefined || problem.request_id === undefined)
    throw new Error(`The answer was ${response.status}, and did not come from the gateway.`);
  const details = { retryAfterMs: problem.retry_after_ms, violated: problem["violated-policies"] };
  const refusal = new Refusal(problem.code as RefusalCode, problem.detail ?? "", details);
  // A newer gateway may have codes that this client does not know.
  throw new RefusalError(Object.assign(refusal, { status: response.status }), problem.request_id);
}

/** Makes each call give up in time, with the `TypeError` of a network failure, which is retried. */
function withTimeout(send: Fetch): Fetch {
  return (input, init) =>
    send(input, { ...init, signal: AbortSignal.timeout(SETTLE_MS_MAX) }).catch((cause: unknown) => {
      throw new TypeError("The gateway could not be reached.", { cause });
    });
}

/**
 * Rejects when `signal` aborts, but lets the call go on, and hands its answer to `giveBack`. A closed
 * connection may go unnoticed, and nobody could settle the hold that the gateway would then grant.
 */
function unlessAborted(
  asking: Promise<Acquired>,
  signal: AbortSignal | undefined,
  giveBack: (acquired: Acquired) => Promise<void>,
): Promise<Acquired> {
  return new Promise((resolve, reject) => {
    const leave = (): void => reject(signal?.reason);
    signal?.addEventListener("abort", leave);
    void asking
      .finally(() => signal?.removeEventListener("abort", leave))
      .then((acquired) => {
        if (!signal?.aborted) return resolve(acquired);
        leave();
        return giveBack(acquired);
      })
      .catch(reject);
  });
}

function logUnsettled(error: unknown): void {
  console.error("Sluicegate could not settle a permit, which will cost its reservation:", error);
}

/**
 * Makes a client of the service API.
 *
 * @example
 * const limiter = createLimiter({ url: "https://gate.example.com", token: serviceToken });
 * await using permit = await limiter.acquire({ tenant: "acme" });
 */
export function createLimiter({
  url,
  token,
  fetch: send = globalFetch,
  onUnsettled = logUnsettled,
}: LimiterOptions): Limiter {
  if (!token) throw new TypeError("token must be the gateway's SERVICE_TOKEN.");
  const base = `${new URL(url).href.replace(/\/+$/, "")}/_sluice/service`;
  const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
  const post = (body: object, signal?: AbortSignal): RequestInit => ({
    method: "POST",
    headers,
    body: JSON.stringify(body),
    signal,
  });
  const persist = createFetch({ fetch: withTimeout(send), attemptsMax: Infinity });

  const calls: HoldCalls = {
    async renew(id, signal) {
      const response = await send(`${base}/holds/${id}/renew`, post({}, signal));
      return (await read<{ ttl_ms: number }>(response)).ttl_ms;
    },
    async settle(id, ending) {
      // The key tells `createFetch` that the call is safe to repeat.
      const init = { ...post(ending), headers: { ...headers, "idempotency-key": "settle" } };
      await persist(`${base}/holds/${id}/settle`, init)
        .then(read)
        .catch((error: unknown) => onUnsettled(error, { id, ...ending }));
    },
  };

  return {
    async acquire(work, { signal } = {}) {
      signal?.throwIfAborted();
      const { isAnonymous, isStream, waitMs, ttlMs, ...same } = work;
      const body = {
        ...same,
        is_anonymous: isAnonymous,
        is_stream: isStream,
        wait_ms: waitMs && Math.ceil(waitMs),
        ttl: ttlMs === undefined ? undefined : `${Math.ceil(ttlMs)}ms`,
      };
      // It is sent once: a second try could be charged a second time.
      const asking = send(`${base}/acquire`, post(body)).then(read<Acquired>);
      const acquired = await unlessAborted(asking, signal, async ({ id }) => {
        if (id !== undefined) await calls.settle(id, { unused: true, failed: false });
      });
      return permitOf(acquired, work, calls);
    },
  };
}
