import type { Caller } from "../../auth/caller.ts";
import type { Cost } from "../../core/cost/observed-usage.ts";
import type { Call } from "../../core/limits/descriptor.ts";
import type { LimitStatus } from "../../core/limits/limit.ts";
import { http } from "../../core/protocols/http.ts";
import type { ErrorFormat } from "../../core/protocols/protocol.ts";
import type { Head } from "../../lib/http/head.ts";
import type { Refusal } from "../../lib/http/refusal.ts";
import type { LogFields } from "../../lib/util/log.ts";
import type { Route } from "../../policy/policy.ts";
import type { CorsConfig } from "../../policy/schema.ts";
import type { Env } from "../../runtime/env.ts";
import { Cancellation } from "./cancellation.ts";
import { Timers } from "./timers.ts";

/** Why a request was cut short. */
export type Interruption =
  | "client_left"
  | "max_duration"
  | "body_too_large"
  | "stalled"
  | "revoked"
  | "suspended";

export type Background = Pick<ExecutionContext, "waitUntil">;

const RENEW_INTERVAL_MS = 10_000;
const LAST_QUESTION_MS_MAX = 5000;

/** One request, from its arrival to its last byte: what is known of it, and its single ending. */
export class Exchange implements Head {
  readonly id: string;
  readonly startedAtMs: number = Date.now();
  readonly request: Request;
  readonly env: Env;
  readonly method: string;
  readonly url: URL;
  readonly headers: Headers;
  /** For the response. */
  readonly addedHeaders = new Map<string, string>();
  /** For the log line. */
  readonly notes: Record<string, unknown> = {};
  readonly timers = new Timers();
  /** For the upstream's work. */
  readonly cancellation = new Cancellation();

  // Filled in as the request moves through the gate.
  route: Route | undefined;
  /** For the gateway's own routes, which have no `route`. */
  cors: CorsConfig | undefined;
  errorFormat: ErrorFormat = http.errorFormat;
  /** Set for a request that is routed, and not for the gateway's own routes. */
  caller: Caller | undefined;
  isKeyConfirmed = false;
  /** The first of its calls. */
  call: Call | undefined;
  cost: Cost | undefined;
  tenant: string | undefined;
  user: string | undefined;
  session: string | undefined;
  /** What telemetry shows in place of some names. */
  pseudonyms: ReadonlyMap<string, string> | undefined;
  /** When its tenant's limits had their say. */
  decidedAtMs: number | undefined;
  readings: readonly LimitStatus[] = [];
  status: number | undefined;
  interruption: Interruption | undefined;
  outcome: string | undefined;
  refusal: Refusal | undefined;
  /** Calls made to upstreams. */
  attempts = 0;
  /** The app's own middleware has not let it through to the proxy. */
  isWithheld = false;

  readonly #background: Background;
  readonly #cleanUps: (() => void)[] = [];
  readonly #renewals: (() => void)[] = [];
  #hasDeadline = false;
  #isFinishing = false;

  constructor(
    request: Request,
    env: Env,
    background: Background,
    id: string = crypto.randomUUID(),
  ) {
    this.id = id;
    this.request = request;
    this.env = env;
    this.method = request.method;
    this.url = new URL(request.url);
    this.headers = request.headers;
    this.#background = background;
    // The runtime cancels the request next, so this is the last code that is sure to run.
    const { signal } = request;
    const abandon = (): void => this.abandon();
    signal.addEventListener("abort", abandon);
    // A listener would keep all of this alive until a full collection, as the signal is native.
    this.#cleanUps.push(() => signal.removeEventListener("abort", abandon));
  }

  get #isFinished(): boolean {
    return this.outcome !== undefined;
  }

  /** Ends a request whose answer nobody wants any more. */
  abandon(): void {
    if (this.#isFinished) return;
    this.interrupt("client_left");
    if (!this.#isFinishing) this.finish("client_left");
  }

  interrupt(reason: Interruption): void {
    if (this.cancellation.isCanceled) return;
    this.interruption = reason;
    this.cancellation.cancel();
  }

  /** Starts the clock of `max_duration`, unless an earlier attempt has. */
  limitDuration(durationMs: number): void {
    if (this.#hasDeadline) return;
    this.#hasDeadline = true;
    this.timers.after(durationMs, () => this.interrupt("max_duration"));
  }

  /** The result of `work`, or nothing if the request is interrupted first. */
  unlessInterrupted<Result>(work: Promise<Result>): Promise<Result | undefined> {
    const interruption = Promise.withResolvers<undefined>();
    this.cancellation.onCancel(() => interruption.resolve(undefined));
    return Promise.race([work, interruption.promise]);
  }

  async pause(durationMs: number): Promise<void> {
    await scheduler.wait(durationMs, { signal: this.cancellation.signal }).catch(() => {});
  }

  /**
   * Runs `cleanUp` once: when the request ends, or when the result is called, whichever is first.
   * The last to be deferred runs first.
   */
  defer(cleanUp: () => void): () => void {
    let isDone = false;
    const once = (): void => {
      if (isDone) return;
      isDone = true;
      cleanUp();
    };
    if (this.#isFinished) once();
    else this.#cleanUps.push(once);
    return once;
  }

  /** Calls `renew` now and then, until the request ends. */
  keepRenewing(renew: () => void): void {
    if (this.#renewals.push(renew) === 1) this.#renewLater();
  }

  /** Work that nobody awaits is lost unless the runtime knows of it. Its failure is of no use to anyone. */
  inBackground(work: Promise<unknown>): void {
    this.#background.waitUntil(work.catch(() => {}));
  }

  /** Adds fields to the request's log line. */
  note(fields: LogFields): void {
    Object.assign(this.notes, fields);
  }

  /** Frees what the request holds. Only the first ending counts. */
  finish(outcome: string): void {
    if (this.#isFinished) return;
    this.outcome = outcome;
    this.timers.stop();
    for (const cleanUp of this.#cleanUps.splice(0).reverse()) cleanUp();
    // A deadline is set when the upstream is called, so there may be a connection to close.
    if (this.#hasDeadline && outcome !== "ok") this.cancellation.cancel();
  }

  /** Lets go of the upstream now, and finishes once a last question has been answered. */
  finishAfter(question: Promise<unknown>, outcome: string): void {
    this.#isFinishing = true;
    this.cancellation.cancel();
    const patience = Promise.withResolvers<void>();
    this.timers.after(LAST_QUESTION_MS_MAX, patience.resolve);
    this.inBackground(
      Promise.race([question, patience.promise]).finally(() => this.finish(outcome)),
    );
  }

  finishRefused(refusal: Refusal): void {
    this.refusal = refusal;
    this.finish(this.interruption === "client_left" ? "client_left" : refusal.code);
  }

  #renewLater(): void {
    this.timers.after(RENEW_INTERVAL_MS, () => {
      this.#renewLater();
      for (const renew of this.#renewals) renew();
    });
  }
}
