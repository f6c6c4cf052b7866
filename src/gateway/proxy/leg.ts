import {
  areAllExempt,
  noteAdmitted,
  noteUnsent,
  withExemptions,
} from "../../core/limits/control.ts";
import type { CountMeter } from "../../core/limits/limit.ts";
import { isLlmProtocol } from "../../core/protocols/protocol.ts";
import { canRepeat } from "../../core/scheduler/classify-response.ts";
import type { Outcome, Shed } from "../../core/scheduler/types.ts";
import { streamFormatOf } from "../../lib/http/head.ts";
import { Refusal } from "../../lib/http/refusal.ts";
import { backoffMs } from "../../lib/util/backoff.ts";
import type { PermitStub } from "../../state/tenant/rpc.ts";
import { Admission } from "../admission/admission.ts";
import { AttemptMetrics } from "../admission/attempt-metrics.ts";
import { CostMeter } from "../admission/bill.ts";
import { shedRefusal } from "../admission/limit-refusal.ts";
import { localUpstream } from "../admission/local-upstream.ts";
import { askOf, factsOf, laneOf, patienceMsOf, type Order } from "../admission/order.ts";
import { modelNotPriced, unpricedModel } from "../admission/quote.ts";
import { Seat } from "../admission/seat.ts";
import { attempt, discard, interrupted, type Attempt } from "./attempt.ts";
import { outboundOf } from "./rewrite.ts";

const BACKOFF_FIRST_MS = 100;
/** A live caller is better served by the failure than by a longer wait. */
export const BACKOFF_MS_MAX = 10_000;

const TOO_LATE: Shed = {
  kind: "shed",
  code: "queue_timeout",
  reason: "Sluice-Deadline passed before the request could start.",
  retryAfterMs: 1000,
  isRepeatable: false,
};

export interface LegResult {
  readonly answer: Response | Refusal;
  /** `declined` is the tenant's own limits; `shed` is the upstream's capacity. */
  readonly kind: "final" | "declined" | "shed" | "failed";
}

/** A request's try at one choice: the tenant's admission once, and the upstream's for each attempt. */
export class Leg {
  readonly order: Order;
  costMeter: CostMeter;
  attempts = 0;
  /** Whether somebody will wait until the tenant's object has heard of its end. */
  isAwaited = false;
  readonly #admission: Admission | undefined;
  readonly #watch: AttemptMetrics;
  #seat: Seat | undefined;
  #isExempt = false;
  #shed: Shed | undefined;
  #settled: Promise<void> | undefined;
  #close: () => void = () => {};

  constructor(order: Order) {
    const { exchange, caller, policy, quoted, choice } = order;
    this.order = order;
    this.costMeter = new CostMeter(quoted);
    this.#watch = new AttemptMetrics(order);
    this.#admission =
      caller && new Admission(exchange, policy, factsOf(order, caller), choice.upstream.name);
  }

  async run(): Promise<LegResult> {
    const { exchange, body, route, choice } = this.order;
    const refused = await (this.#admission?.acquire() ?? this.#admitWithoutTenant());
    exchange.decidedAtMs ??= Date.now();
    if (refused instanceof Refusal) return { kind: "declined", answer: refused };
    if (refused) {
      this.#watch.arrive(false);
      this.#watch.shed(refused.code);
      return this.#noPlace(refused);
    }
    this.#isExempt ||= this.#admission?.isExempt ?? false;
    // An attempt at a job ends with its job.
    if (!this.order.isJobRun) this.#admission?.watchForDenial();
    this.#watch.open();
    this.#close = exchange.defer(() => this.#settle());

    const delayMs = this.#admission?.delayMs ?? 0;
    if (delayMs > 0) await exchange.pause(delayMs);
    const mayResend = choice.upstream.retries > 0 || route.choices.length > 1;
    const unreadable = mayResend ? await body.keepIfSmall() : undefined;
    return unreadable ? { kind: "final", answer: unreadable } : this.#attemptAll();
  }

  /** Ends a leg that another replaces, as the tenant pays for the work of one only. */
  abandon(): Promise<void> {
    this.costMeter = new CostMeter(this.order.quoted);
    return this.end();
  }

  /** Resolves when the objects know, or what comes next could be refused for what this leg still held. */
  async end(): Promise<void> {
    this.isAwaited = true;
    this.#seat?.leave();
    this.#close();
    await Promise.allSettled([this.#seat?.closed, this.#settled]);
    this.#admission?.dispose();
  }

  /** Gives one kind of slot back early: the tenant's, and with `concurrent` the upstream's too. */
  release(meter: CountMeter): void {
    this.#admission?.release(meter);
    if (meter === "concurrent") this.#seat?.releaseSlots();
  }

  async streamPermit(): Promise<PermitStub | Refusal | undefined> {
    return this.#admission?.streamPermit();
  }

  isUsersOwn(refusal: Refusal): boolean {
    return this.#admission?.isUsersOwn(refusal) ?? false;
  }

  async #attemptAll(): Promise<LegResult> {
    const { exchange } = this.order;
    let last: LegResult | undefined;
    for (;;) {
      if (!exchange.interruption) this.#watch.arrive(this.attempts > 0);
      const refused = await this.#takeSeat();
      if (exchange.interruption) return { kind: "final", answer: interrupted(exchange) };
      if (refused) {
        this.#watch.shed(refused.code);
        return last ?? this.#noPlace(refused);
      }

      const denial = await this.#admission?.confirm(this.#hasWaited);
      discard(last?.answer);
      if (denial) return { kind: "final", answer: denial };
      if (exchange.interruption) return { kind: "final", answer: interrupted(exchange) };

      const { answer, outcome } = await this.#send();
      const isTimeout = answer instanceof Response && answer.status === 408;
      if (!outcome || (outcome.kind === "served" && !isTimeout)) return { kind: "final", answer };
      last = { kind: "failed", answer };

      const pauseMs = this.#pauseBeforeRetryMs(answer, outcome);
      if (pauseMs === undefined) return last;
      this.#watch.complete();
      this.#seat?.leave();
      await exchange.pause(pauseMs);
    }
  }

  get #hasWaited(): boolean {
    return this.attempts > 0 || this.#seat?.hasQueued === true || this.#admission?.delayMs !== 0;
  }

  async #takeSeat(): Promise<Shed | Refusal | undefined> {
    const { exchange, choice, trafficClass } = this.order;
    // A cancellation must not queue behind the work that it cancels.
    if (this.#isExempt || exchange.interruption) return undefined;
    if ((patienceMsOf(this.order) ?? 0) < 0) return TOO_LATE;
    const seat = new Seat(exchange, choice.upstream, askOf(this.order, this.attempts > 0));
    const refused = await seat.take();
    if (refused) seat.leave();
    else this.#seat = seat;
    if (trafficClass)
      exchange.note({ class: trafficClass.name, queue_ms: refused ? undefined : seat.waitedMs });
    return refused;
  }

  async #send(): Promise<Attempt> {
    const { exchange, route, body, quoted, send } = this.order;
    const costMeter = (this.costMeter = new CostMeter(quoted));
    const seat = this.#seat;
    let isStream = false;
    if (seat) {
      // Only the relay can tell a broken upstream from a departed client.
      const brokeOff = (): boolean => isStream && exchange.outcome === "upstream_broken";
      seat.closing = () => ({ wasSent: true, used: costMeter.cost(), brokeOff: brokeOff() });
    }

    this.#watch.send(costMeter, seat?.waitedMs ?? 0, this.attempts > 0);
    this.attempts++;
    exchange.attempts++;
    exchange.limitDuration(route.durationMsMax);
    const result = await attempt(exchange, outboundOf(this.order), send, costMeter);
    const { answer, outcome } = result;
    // That says nothing of the upstream, and a retry or a fallback would go around the middleware.
    if (exchange.isWithheld) return { answer, outcome: undefined };
    if (outcome) this.#watch.answer(answer);
    isStream =
      answer instanceof Response &&
      streamFormatOf(answer.headers.get("content-type")) !== undefined;
    // An upstream that waits for the caller's body is not at fault for the time that takes.
    const isCallersDelay =
      outcome?.kind === "overloaded" && answer instanceof Refusal && body.isUploading;
    if (outcome && !isCallersDelay) await seat?.report(outcome);
    if (isStream && seat && seat.slowdown.refillFactor < 1) this.#admission?.tell(seat.slowdown);
    return result;
  }

  /** Absent if there is to be no retry. */
  #pauseBeforeRetryMs(answer: Response | Refusal, outcome: Outcome): number | undefined {
    const { exchange, route, body, choice, isJobRun } = this.order;
    if (isJobRun || this.attempts > choice.upstream.retries || outcome.kind === "unpaid")
      return undefined;
    const isForbidden =
      answer instanceof Response && answer.headers.get("x-should-retry") === "false";
    // No LLM provider promises to heed an idempotency key, so a second call may be billed too.
    const head = isLlmProtocol(route.protocol)
      ? { method: exchange.method, url: exchange.url, headers: new Headers() }
      : exchange;
    if (isForbidden || !body.canResend || !canRepeat(head, answer)) return undefined;
    const askedMs = outcome.retryAfterMs ?? 0;
    if (askedMs > BACKOFF_MS_MAX) return undefined;
    const pauseMs =
      askedMs + backoffMs(this.attempts, BACKOFF_FIRST_MS, BACKOFF_MS_MAX, Math.random());
    return pauseMs < (patienceMsOf(this.order) ?? Infinity) ? pauseMs : undefined;
  }

  #admitWithoutTenant(): Shed | undefined {
    const { exchange, choice, quoted } = this.order;
    const lane = laneOf(this.order);
    if (lane === undefined) return undefined;
    const { controls, sheds } = localUpstream(choice.upstream);
    const calls = withExemptions(quoted.calls, controls, exchange.startedAtMs);
    this.#isExempt = areAllExempt(calls);
    const model = quoted.calls[0]?.model;
    const shed = this.#isExempt ? undefined : sheds.recall(lane, Date.now(), false, model);
    if (shed) return shed;
    noteAdmitted(calls, controls);
    exchange.defer(() => {
      if (this.attempts === 0) noteUnsent(calls, controls);
    });
    return undefined;
  }

  #noPlace(refused: Shed | Refusal): LegResult {
    if (refused instanceof Refusal) return { kind: "shed", answer: refused };
    this.#shed = refused;
    const { choice, quoted } = this.order;
    const unpriced = unpricedModel(quoted.calls);
    if (unpriced !== undefined && refused.violated?.includes("spend")) {
      return {
        kind: "declined",
        answer: modelNotPriced(choice.upstream.name, unpriced, ["spend"]),
      };
    }
    return { kind: refused.code === "superseded" ? "final" : "shed", answer: shedRefusal(refused) };
  }

  /** A request that never reached the upstream is refunded whole. */
  #settle(): void {
    const { exchange, choice } = this.order;
    this.#watch.close();
    exchange.note(this.costMeter.logFields());
    exchange.cost = this.costMeter.cost();
    const used = { ...exchange.cost, requests: this.attempts === 0 ? 0 : undefined };
    const shed = this.#shed;
    const feedback = { shed, refillFactor: 1, ...this.#seat?.slowdown };
    if (this.#admission && (this.isAwaited || this.#admission.needsSettling(used, feedback))) {
      exchange.inBackground((this.#settled = this.#admission.settle(used, feedback)));
    }
    const lane = shed && !this.#admission ? laneOf(this.order) : undefined;
    if (shed && lane) localUpstream(choice.upstream).sheds.remember(lane, shed, Date.now());
  }
}
