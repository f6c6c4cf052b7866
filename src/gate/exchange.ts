import type { Cost } from "../budget/evidence.ts";
import type { Head } from "../http/head.ts";
import type { Refusal } from "../http/refusal.ts";
import type { Caller } from "../identity/caller.ts";
import type { Reading } from "../limits/limit.ts";
import type { Call } from "../policy/facts.ts";
import type { Route } from "../policy/policy.ts";
import type { CorsConfig } from "../policy/schema.ts";
import { http } from "../protocols/http.ts";
import type { Voice } from "../protocols/protocol.ts";
import { log, RefusalSampler, type LogFields } from "../telemetry/log.ts";

/** Why a request was cut short. */
export type Interruption = "client_left" | "max_duration" | "body_too_large";

type Background = Pick<ExecutionContext, "waitUntil">;

const RENEW_INTERVAL_MS = 10_000;
const LAST_QUESTION_MS_MAX = 5000;

const refusalSampler = new RefusalSampler();

/** One request, from its arrival to its last byte: what is known of it, and its single ending. */
export class Exchange implements Head {
  readonly id: string;
  readonly startedAtMs: number = Date.now();
  readonly request: Request;
  readonly method: string;
  readonly url: URL;
  readonly headers: Headers;
  /** For the response. */
  readonly addedHeaders = new Map<string, string>();

  // Filled in as the request moves through the gate.
  route: Route | undefined;
  /** For the gateway's own routes, which have no `route`. */
  cors: CorsConfig | undefined;
  voice: Voice = http.voice;
  /** Set for a request that is routed, and not for the gateway's own routes. */
  caller: Caller | undefined;
  isKeyConfirmed = false;
  /** The first of its calls. */
  call: Call | undefined;
  cost: Cost | undefined;
  tenant: string | undefined;
  user: string | undefined;
  readings: readonly Reading[] = [];
  status: number | undefined;
  interruption: Interruption | undefined;
  outcome: string | undefined;
  refusal: Refusal | undefined;
  /** Calls made to upstreams. */
  attempts = 0;

  readonly #background: Background;
  readonly #controller = new AbortController();
  readonly #cleanUps: (() => void)[] = [];
  #notes: LogFields = {};
  #deadline: ReturnType<typeof setTimeout> | null = null;
  #isFinishing = false;

  constructor(request: Request, background: Background, id: string = crypto.randomUUID()) {
    this.id = id;
    this.request = request;
    this.method = request.method;
    this.url = new URL(request.url);
    this.headers = request.headers;
    this.#background = background;
    // The runtime cancels the request next, so this is the last code that is sure to run.
    request.signal.addEventListener("abort", () => this.abandon());
  }

  /** Aborts when the upstream's work is no longer wanted. */
  get signal(): AbortSignal {
    return this.#controller.signal;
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
    if (this.signal.aborted) return;
    this.interruption = reason;
    this.#controller.abort();
  }

  /** Starts the clock of `max_duration`, unless an earlier attempt has. */
  limitDuration(durationMs: number): void {
    if (this.#isFinished) return;
    this.#deadline ??= setTimeout(() => this.interrupt("max_duration"), durationMs);
  }

  /** The result of `work`, or nothing if the request is interrupted first. */
  unlessInterrupted<Result>(work: Promise<Result>): Promise<Result | undefined> {
    const interruption = Promise.withResolvers<undefined>();
    if (this.signal.aborted) interruption.resolve(undefined);
    this.signal.addEventListener("abort", () => interruption.resolve(undefined));
    return Promise.race([work, interruption.promise]);
  }

  async pause(durationMs: number): Promise<void> {
    await scheduler.wait(durationMs, { signal: this.signal }).catch(() => {});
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
    const timer = setInterval(renew, RENEW_INTERVAL_MS);
    this.defer(() => clearInterval(timer));
  }

  /** Work that nobody awaits is lost unless the runtime knows of it. Its failure is of no use to anyone. */
  inBackground(work: Promise<unknown>): void {
    this.#background.waitUntil(work.catch(() => {}));
  }

  /** Adds fields to the request's log line. */
  note(fields: LogFields): void {
    this.#notes = { ...this.#notes, ...fields };
  }

  /** Frees what the request holds and logs it. Only the first ending counts. */
  finish(outcome: string): void {
    if (this.#end(outcome)) this.#log(outcome);
  }

  /** Frees what a request that was only imagined holds. */
  discard(): void {
    this.#end("ok");
  }

  /** Lets go of the upstream now, and finishes once a last question has been answered. */
  finishAfter(question: Promise<unknown>, outcome: string): void {
    this.#isFinishing = true;
    this.#controller.abort();
    const patience = Promise.withResolvers<void>();
    const timer = setTimeout(patience.resolve, LAST_QUESTION_MS_MAX);
    this.defer(() => clearTimeout(timer));
    this.inBackground(
      Promise.race([question, patience.promise]).finally(() => this.finish(outcome)),
    );
  }

  finishRefused(refusal: Refusal): void {
    const { code, details } = (this.refusal = refusal);
    if (this.interruption === "client_left") this.finish("client_left");
    if (!this.#end(code)) return;
    const nowMs = Date.now();
    if (refusalSampler.shouldLog(this.tenant, nowMs)) {
      this.note({
        limit: details.violated?.[0],
        retry_after_ms: details.retryAfterMs,
        cause: details.cause,
      });
      this.#log(code);
      return;
    }
    const flush = refusalSampler.flushSoon(nowMs);
    if (flush) this.inBackground(flush);
  }

  #end(outcome: string): boolean {
    if (this.#isFinished) return false;
    this.outcome = outcome;
    for (const cleanUp of this.#cleanUps.toReversed()) cleanUp();
    if (this.#deadline === null) return true;
    // A deadline is set when the upstream is called, so there may be a connection to close.
    clearTimeout(this.#deadline);
    if (outcome !== "ok") this.#controller.abort();
    return true;
  }

  #log(outcome: string): void {
    log("request", {
      request_id: this.id,
      tenant: this.tenant,
      user: this.user,
      route: this.route?.name,
      method: this.method,
      status: this.status,
      outcome,
      duration_ms: Date.now() - this.startedAtMs,
      ...this.#notes,
    });
  }
}
