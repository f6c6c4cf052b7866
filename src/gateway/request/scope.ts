import type { RequestLogFields } from "../../lib/util/log.ts";
import { Cancellation } from "./cancellation.ts";
import type { RequestNotes } from "./notes.ts";
import { Timers } from "./timers.ts";

/** Why a request was cut short. */
export type Interruption =
  | "client_left"
  | "max_duration"
  | "body_too_large"
  | "stalled"
  | "limiter_unavailable"
  | "revoked"
  | "suspended";

export type Background = Pick<ExecutionContext, "waitUntil">;

/** Keeps the runtime from dropping work that nobody awaits. Its failure is ignored. */
export function inBackground(background: Background, work: Promise<unknown>): void {
  background.waitUntil(work.catch(() => {}));
}

export interface ScopeOptions {
  readonly id?: string;
  /** Aborts when the client leaves. */
  readonly signal?: AbortSignal;
  /** Runs last of all, after every clean-up. */
  readonly onEnd?: (scope: Scope) => void;
}

/** What telemetry reads of a request. */
export type Observed = Pick<
  Scope,
  "id" | "startedAtMs" | "notes" | "logFields" | "interruption" | "outcome" | "waitUntil"
>;

const RENEW_INTERVAL_MS = 10_000;
const LAST_QUESTION_MS_MAX = 5000;

/** The lifetime of one request, or of other work, from its arrival to its single ending. */
export class Scope {
  readonly id: string;
  readonly startedAtMs: number = Date.now();
  readonly timers = new Timers();
  /** Tells the upstream's call that it is no longer wanted. */
  readonly cancellation = new Cancellation();
  readonly notes: RequestNotes = {};
  /** Fields that only the request's log line shows. */
  readonly logFields: RequestLogFields = {};
  readonly #background: Background;
  readonly #onEnd: ScopeOptions["onEnd"];
  readonly #cleanUps: (() => void)[] = [];
  readonly #renewals: (() => void)[] = [];
  #interruption: Interruption | undefined;
  #outcome: string | undefined;
  #hasDeadline = false;
  #isFinishing = false;
  #heldOpen: Promise<void> | undefined;
  /** The outcome of a request that has ended early, while it is held open. */
  #earlyOutcome: string | undefined;

  constructor(background: Background, { id, signal, onEnd }: ScopeOptions = {}) {
    this.id = id ?? crypto.randomUUID();
    this.#background = background;
    this.#onEnd = onEnd;
    // The runtime cancels the request next, so this is the last code that is sure to run.
    const abandon = (): void => this.abandon();
    signal?.addEventListener("abort", abandon);
    // A listener would keep all of this alive until a full collection, as the signal is native.
    this.#cleanUps.push(() => signal?.removeEventListener("abort", abandon));
  }

  get interruption(): Interruption | undefined {
    return this.#interruption;
  }

  /** How the request ended: `ok`, or the code of what went wrong. Absent while it runs. */
  get outcome(): string | undefined {
    return this.#outcome;
  }

  note(notes: RequestNotes): void {
    Object.assign(this.notes, notes);
  }

  addToLog(fields: RequestLogFields): void {
    Object.assign(this.logFields, fields);
  }

  /** Starts a scope for a side task. It ends with this one at the latest, and is not logged or counted. */
  child(): Scope {
    const child = new Scope(this.#background, { id: this.id });
    this.defer(() => child.abandon());
    return child;
  }

  /** Ends a request whose answer nobody wants any more. */
  abandon(): void {
    if (this.#outcome !== undefined) return;
    this.interrupt("client_left");
    if (!this.#isFinishing) this.finish("client_left");
  }

  interrupt(reason: Interruption): void {
    if (this.cancellation.isCanceled) return;
    this.#interruption = reason;
    this.cancellation.cancel();
  }

  /** Starts the clock of `max_duration`, unless an earlier attempt has. */
  limitDuration(durationMs: number): void {
    if (this.#hasDeadline) return;
    this.#hasDeadline = true;
    this.timers.after(durationMs, () => this.interrupt("max_duration"));
  }

  /** Waits, but no longer than the request is wanted. */
  sleep(durationMs: number): Promise<void> {
    return new Promise((resolve) => {
      this.timers.after(durationMs, resolve);
      this.cancellation.onCancel(resolve);
    });
  }

  /** Runs `cleanUp` once: when the request ends, or when the result is called, whichever is first. */
  defer(cleanUp: () => void): () => void {
    let isDone = false;
    const once = (): void => {
      if (isDone) return;
      isDone = true;
      cleanUp();
    };
    if (this.#outcome === undefined) this.#cleanUps.push(once);
    else once();
    return once;
  }

  /** Calls `renew` every ten seconds, until the request ends. */
  keepRenewing(renew: () => void): void {
    if (this.#renewals.push(renew) === 1) this.#renewLater();
  }

  readonly waitUntil = (work: Promise<unknown>): void => inBackground(this.#background, work);

  /** Until the result is called, an ending other than `ok` cancels the request but frees nothing. */
  holdOpen(): () => void {
    const { promise, resolve } = Promise.withResolvers<void>();
    this.#heldOpen = promise;
    return () => {
      if (this.#heldOpen === promise) this.#heldOpen = undefined;
      resolve();
    };
  }

  /** Frees what the request holds, the latest first. Only the first ending counts. */
  finish(ending: string): void {
    if (this.#outcome !== undefined) return;
    const outcome = this.#earlyOutcome ?? ending;
    if (this.#heldOpen && outcome !== "ok") {
      this.#earlyOutcome = outcome;
      this.waitUntil(this.#heldOpen.then(() => this.finish(outcome)));
      return this.cancellation.cancel();
    }
    this.#outcome = outcome;
    this.timers.stop();
    for (const cleanUp of this.#cleanUps.splice(0).reverse()) cleanUp();
    this.#onEnd?.(this);
    // A deadline is set when the upstream is called, so there may be a connection to close.
    if (this.#hasDeadline && outcome !== "ok") this.cancellation.cancel();
  }

  /** Cancels the request now, and finishes when `lastCall` has ended, or after five seconds. */
  finishAfter(lastCall: Promise<unknown>, outcome: string): void {
    this.#isFinishing = true;
    this.cancellation.cancel();
    const timeUp = new Promise<void>((resolve) => this.timers.after(LAST_QUESTION_MS_MAX, resolve));
    this.waitUntil(Promise.race([lastCall, timeUp]).finally(() => this.finish(outcome)));
  }

  #renewLater(): void {
    this.timers.after(RENEW_INTERVAL_MS, () => {
      this.#renewLater();
      for (const renew of this.#renewals) renew();
    });
  }
}
