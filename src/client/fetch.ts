import { isIdempotent } from "../core/scheduler/classify-response.ts";
import { backoffMs } from "../lib/util/backoff.ts";
import { askedWaitMs, mayRepeat } from "./repeat.ts";
import { sleep } from "./sleep.ts";

const BACKOFF_FIRST_MS = 250;
const BACKOFF_MS_MAX = 8000;

/**
 * A function that can stand in for the global `fetch`.
 *
 * @example
 * const send: Fetch = createFetch({ fetch: (input, init) => env.GATEWAY.fetch(input, init) });
 */
export type Fetch = (input: string | URL | Request, init?: RequestInit) => Promise<Response>;

/**
 * How `createFetch` retries a request.
 *
 * @example
 * const retry: RetryOptions = { attemptsMax: 3, onRetry: ({ waitMs }) => console.log(waitMs) };
 * const send = createFetch(retry);
 */
export interface RetryOptions {
  /** Makes each attempt. By default the global `fetch`. */
  readonly fetch?: Fetch;
  /** How often one request may be sent, the first time included. By default 6. */
  readonly attemptsMax?: number;
  /** How long one request may wait between its attempts, in all. By default 30,000. */
  readonly waitMsMax?: number;
  /** Called before each wait. There is no `response` after a network error. */
  readonly onRetry?: (retry: { attempts: number; waitMs: number; response?: Response }) => void;
}

export const globalFetch: Fetch = (input, init) => fetch(input, init);

/** Whether a body is a stream, which cannot be sent twice without holding all of it in memory. */
function isStream(body: RequestInit["body"]): boolean {
  if (typeof body !== "object" || body === null) return false;
  return "getReader" in body || Symbol.asyncIterator in body;
}

/**
 * Copies a request for one attempt. In Node, a clone can lose its signal to the garbage collector.
 * Naming it again resets the referrer.
 */
function copyOf(request: Request, init: RequestInit = {}): [Request, RequestInit] {
  const { referrer, referrerPolicy } = request;
  const { signal = request.signal } = init;
  return [init.body ? request : request.clone(), { referrer, referrerPolicy, ...init, signal }];
}

function requireAtLeast(least: number, name: string, value: number): void {
  if (!(value >= least)) throw new RangeError(`${name} must be ${least} or more, not ${value}.`);
}

/**
 * Makes a `fetch` that waits out refusals. When it may wait no longer, it gives the last response,
 * or throws the last network error.
 *
 * @example
 * new StreamableHTTPClientTransport(url, { fetch: createFetch() });
 */
export function createFetch({
  fetch: send = globalFetch,
  attemptsMax = 6,
  waitMsMax = 30_000,
  onRetry,
}: RetryOptions = {}): Fetch {
  requireAtLeast(1, "attemptsMax", attemptsMax);
  requireAtLeast(0, "waitMsMax", waitMsMax);

  return async (input, init) => {
    if (isStream(init?.body)) return send(input, init);
    const request = typeof input === "object" && "clone" in input ? input : undefined;
    const signal = init?.signal === undefined ? request?.signal : init.signal;
    const isSafe = isIdempotent({
      method: (init?.method ?? request?.method ?? "GET").toUpperCase(),
      headers: new Headers(init?.headers ?? request?.headers),
    });
    let leftMs = waitMsMax;

    /** Waits before the next attempt, unless that would pass a bound. */
    async function pause(attempts: number, response?: Response): Promise<boolean> {
      const askedMs = response && askedWaitMs(response);
      const jitterMs = backoffMs(attempts, BACKOFF_FIRST_MS, BACKOFF_MS_MAX, Math.random());
      if (attempts >= attemptsMax || (askedMs ?? jitterMs) > leftMs) return false;
      const wantedMs = (askedMs ?? 0) + jitterMs;
      const waitMs = Math.min(wantedMs, leftMs);
      leftMs -= wantedMs;
      onRetry?.({ attempts, waitMs, response });
      // An unread body would keep its connection.
      void response?.body?.cancel().catch(() => {});
      await sleep(waitMs, signal);
      return true;
    }

    for (let attempts = 1; ; attempts++) {
      let response: Response;
      try {
        response = await (request ? send(...copyOf(request, init)) : send(input, init));
      } catch (error) {
        // `fetch` reports a network error as a TypeError.
        const mayPass = error instanceof TypeError && !signal?.aborted;
        if (mayPass && isSafe && (await pause(attempts))) continue;
        throw error;
      }
      const isWorthRepeating = await mayRepeat(response, isSafe);
      if (!isWorthRepeating || !(await pause(attempts, response))) return response;
    }
  };
}
