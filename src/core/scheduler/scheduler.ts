import { isOnlyHeld } from "../cost/fit.ts";
import type { LimitChecker, Refused } from "../limits/limit-checker.ts";
import type { LimitStatus } from "../limits/limit.ts";
import { Breaker, type BreakerChange, type BreakerState } from "./breaker.ts";
import type { BudgetHoldStore } from "./budget-holds.ts";
import { PROBE_RETRY_MS, type CircuitPhase } from "./circuit.ts";
import { Classes } from "./classes.ts";
import { ConcurrencyController } from "./concurrency-controller.ts";
import { LoadSignals } from "./load-signals.ts";
import { QuotaPressure } from "./quota.ts";
import { Rates, type Charged, type Receipt } from "./rates.ts";
import { RetryBudget } from "./retry-budget.ts";
import {
  circuitOpen,
  crowdedOut,
  halted,
  jitteredWaitMs,
  neverFits,
  rateSpent,
  SUPERSEDED,
  type Crowding,
} from "./sheds.ts";
import { SlotPool } from "./slot-pool.ts";
import type { Capacity, Closing, Outcome, Shed, SlotRequest, Verdict } from "./types.ts";
import type { Waiter } from "./waiter.ts";

export interface SchedulerPorts {
  readonly limitChecker: LimitChecker;
  /** Without it, the holds on budgets are kept in memory only. */
  readonly holdStore?: BudgetHoldStore;
  /** A random number from 0 up to 1. */
  random(): number;
  readonly savedBreaker: BreakerState | undefined;
  readonly saveBreaker: (state: BreakerState) => void;
}

/** What a scheduler needs to take a granted request up again, after a restart. */
export interface Resumable {
  readonly request: SlotRequest;
  readonly receipt: Receipt;
}

/** One slot request's handle, from its arrival to its end. */
export interface Ticket {
  /** Reports the outcome, at the response's headers. Only the first report counts. */
  report(outcome: Outcome, nowMs: number): void;
  /** Frees the slots of a subscription, which goes on without them. */
  releaseSlots(nowMs: number): void;
  /** Frees all that it holds, or takes it out of the queue. Only the first call counts. */
  close(closing: Closing, nowMs: number): void;
  /** Returns nothing unless it is granted, and still open. */
  resumable(): Resumable | undefined;
}

export interface ClassStatus {
  readonly name: string;
  readonly slotsInUse: number;
  readonly length: number;
  readonly oldestWaitMs: number;
}

export interface SchedulerStatus {
  readonly slotsInUse: number;
  /** The present limit on slots. Absent while nothing limits them. */
  readonly limit: number | undefined;
  readonly classes: readonly ClassStatus[];
  readonly breaker: CircuitPhase;
  readonly quotaUsed: number;
}

/** The upstream's quotas: its own rates as they stand now, and what its provider has reported. */
export interface Quotas {
  readonly rates: readonly LimitStatus[];
  readonly providerUsed: number;
}

/**
 * Decides which calls reach one upstream, and when. Its owner calls `tick` at `nextWakeMs`, which
 * any call to the scheduler or to a ticket may change.
 */
export class Scheduler {
  readonly signals = new LoadSignals();
  readonly #ports: SchedulerPorts;
  readonly #pool: SlotPool;
  readonly #classes: Classes;
  readonly #controller: ConcurrencyController;
  readonly #breaker: Breaker;
  readonly #rates: Rates;
  readonly #quota = new QuotaPressure();
  readonly #retries = new RetryBudget();
  readonly #verdicts: [Waiter, Verdict][] = [];
  #arrivals = 0;
  /**
   * Whether the operator has paused the upstream. A pause that the upstream asked for is the
   * controller's.
   */
  #isHalted = false;
  /** When time alone may let the next waiter go. */
  #unblockedAtMs = Infinity;

  constructor(capacity: Capacity, ports: SchedulerPorts) {
    this.#ports = ports;
    this.#pool = new SlotPool(capacity);
    this.#classes = new Classes(capacity, this.#pool);
    this.#controller = new ConcurrencyController(capacity, this.#pool);
    this.#rates = new Rates(capacity, ports.limitChecker, this.#quota, ports.holdStore);
    this.#breaker = new Breaker(capacity.breaker, ports.savedBreaker, ports.saveBreaker);
  }

  /** When `tick` is next due. Undefined whenever nothing waits. */
  get nextWakeMs(): number | undefined {
    const waiter = this.#classes.mostUrgent;
    return waiter && Math.min(waiter.deadlineMs, this.#unblockedAtMs, this.#pool.nextOverdueMs);
  }

  /**
   * Queues, grants or sheds a request. Calls `onVerdict` once, before returning if it can, and
   * never after the ticket is closed.
   */
  arrive(request: SlotRequest, nowMs: number, onVerdict: (verdict: Verdict) => void): Ticket {
    this.signals.note("arrival", nowMs);
    this.#controller.noteArrival(request.tenant, nowMs);
    const waiter = this.#waiterOf(request, nowMs, onVerdict);
    this.#step(nowMs, () => this.#admit(waiter, nowMs));
    return this.#ticketOf(waiter);
  }

  /** Takes the slots of a request that was granted before a restart, whether or not any are free. */
  resume({ request, receipt }: Resumable): Ticket {
    const { tenant } = request;
    const { atMs: grantedAtMs } = receipt;
    const waiter = this.#waiterOf(request, grantedAtMs, undefined);
    // It may have begun before the breaker opened, and so must not pass for a probe.
    const pass = this.#breaker.isDownFor(tenant)
      ? { tenant, serial: -1 }
      : this.#breaker.letThrough(tenant, grantedAtMs);
    const settle: Charged["settle"] = (closing, nowMs) =>
      this.#rates.correct(receipt, closing, nowMs);
    waiter.run = { pass, charged: { settle }, grantedAtMs, epoch: this.#controller.epoch };
    this.#pool.take(waiter, grantedAtMs);
    return this.#ticketOf(waiter);
  }

  /** Corrects the charge of a request whose ticket was closed at its reservation. */
  correct({ receipt }: Resumable, closing: Closing, nowMs: number): void {
    this.#step(nowMs, () => this.#rates.correct(receipt, closing, nowMs));
  }

  /** Settles the hold of a call whose ticket was lost in a restart. */
  settleHold(id: string, closing: Closing, nowMs: number): void {
    this.#step(nowMs, () => this.#rates.settleHold(id, closing, nowMs));
  }

  tick(nowMs: number): void {
    this.#step(nowMs, () => {});
  }

  /**
   * Halts or resumes the scheduler. While halted it grants nothing. Calls in flight go on, and
   * waiters wait as long as they may.
   */
  setHalted(isHalted: boolean, nowMs: number): void {
    this.#step(nowMs, () => (this.#isHalted = isHalted));
  }

  /**
   * Takes a new capacity. Calls in flight keep their slots and charges, waiters their places, and the
   * breaker and the limits what they have learnt, so two capacities can take turns during a deploy.
   * A waiter that could now never run is shed, or it would block the rest. `mayReturn` says that the
   * capacity which let it in may come back, so that its refusal is not final.
   */
  resize(capacity: Capacity, nowMs: number, mayReturn = false): void {
    this.#step(nowMs, () => {
      this.#pool.resize(capacity);
      this.#classes.resize(capacity);
      this.#controller.resize(capacity);
      this.#rates.resize(capacity, nowMs);
      this.#breaker.settings = capacity.breaker;
      for (const queue of this.#classes.queues) queue.forgetPace(capacity.slots);
      for (const waiter of this.#classes.waiters) {
        const exceeded = this.#exceededBy(waiter);
        if (exceeded.length === 0) continue;
        if (mayReturn) this.#crowdOut(waiter, "resized", false, nowMs);
        else this.#shed(waiter, neverFits(exceeded));
      }
    });
  }

  resetBreaker(nowMs: number): void {
    this.#step(nowMs, () => {
      if (this.#breaker.reset()) this.#controller.startRamp(nowMs);
    });
  }

  refillFactor({ tenant, model }: SlotRequest, nowMs: number): number {
    return this.#quota.refillFactor(tenant, nowMs, model);
  }

  /** The scheduler's state now. Reading it grants and sheds nothing. */
  status(nowMs: number): SchedulerStatus {
    // With waiters, freeing slots is left to the tick that can hand them on.
    if (this.#classes.waiters.size === 0) this.#expire(nowMs);
    const limit = this.#controller.limit(nowMs);
    return {
      slotsInUse: this.#pool.used,
      limit: limit === Infinity ? undefined : limit,
      classes: this.#classes.listed.map((queue) => ({
        name: queue.trafficClass.name,
        slotsInUse: this.#pool.usedBy(queue.trafficClass.name),
        length: queue.length,
        oldestWaitMs: queue.oldestWaitMs(nowMs),
      })),
      breaker: this.#breaker.phase,
      quotaUsed: this.#quota.quotaUsed(nowMs),
    };
  }

  quotas(nowMs: number): Quotas {
    return { rates: this.#rates.read(nowMs), providerUsed: this.#quota.providerUsed(nowMs) };
  }

  #waiterOf(request: SlotRequest, nowMs: number, onVerdict: Waiter["onVerdict"]): Waiter {
    const { name, waitMsMax } = this.#classes.classOf(request);
    return {
      request,
      className: name,
      serial: this.#arrivals++,
      work: this.#rates.workOf(request),
      arrivedAtMs: nowMs,
      deadlineMs: nowMs + Math.min(waitMsMax, request.patienceMs ?? Infinity),
      onVerdict,
    };
  }

  #ticketOf(waiter: Waiter): Ticket {
    return {
      report: (outcome, atMs) => this.#step(atMs, () => this.#report(waiter, outcome, atMs)),
      releaseSlots: (atMs) => this.#step(atMs, () => this.#pool.release(waiter)),
      close: (closing, atMs) => {
        waiter.onVerdict = undefined;
        this.#step(atMs, () => this.#close(waiter, closing, atMs));
      },
      resumable: () => {
        const { request, run } = waiter;
        return run && { request, receipt: this.#rates.receiptOf(request, run.grantedAtMs) };
      },
    };
  }

  /**
   * Makes one change, and dispatches. Verdicts go out last, when all is consistent, so that a
   * callback may call back in.
   */
  #step(nowMs: number, change: () => void): void {
    this.#expire(nowMs);
    change();
    this.#dispatch(nowMs);
    for (const { drain, next } of this.#classes.queues) {
      drain.setBusy(next !== undefined && !this.#isHalted, nowMs);
    }
    for (const [waiter, verdict] of this.#verdicts.splice(0)) {
      const { onVerdict } = waiter;
      waiter.onVerdict = undefined;
      onVerdict?.(verdict);
    }
  }

  #expire(nowMs: number): void {
    this.#pool.releaseOverdue(nowMs);
    this.#controller.advance(nowMs);
    for (;;) {
      const waiter = this.#classes.mostUrgent;
      if (!waiter || waiter.deadlineMs > nowMs) return;
      this.#crowdOut(waiter, "timedOut", false, nowMs);
    }
  }

  /** The names of what could not hold the waiter even on an idle upstream. */
  #exceededBy({ request, className }: Waiter): string[] {
    const exceeded = this.#rates.exceededBy(request);
    if (request.slots > this.#pool.reachOf(className)) exceeded.push("concurrent");
    return exceeded;
  }

  #admit(waiter: Waiter, nowMs: number): void {
    const { request } = waiter;
    const exceeded = this.#exceededBy(waiter);
    if (exceeded.length > 0) return this.#shed(waiter, neverFits(exceeded));
    if ((request.patienceMs ?? 0) < 0) return this.#crowdOut(waiter, "timedOut", false, nowMs);

    const lockout = this.#breaker.lockoutOf(request.tenant, nowMs);
    if (lockout) return this.#shed(waiter, circuitOpen(lockout, true));

    const rival = this.#classes.rivalOf(request);
    if (rival) this.#shed(rival, SUPERSEDED);

    if (request.isRetry && !this.#retries.takeRetry(nowMs, request.tenant)) {
      return this.#crowdOut(waiter, "retriesSpent", false, nowMs);
    }
    if (this.#breaker.isDownFor(request.tenant)) return this.#probe(waiter, nowMs);

    this.#classes.add(waiter);
    this.#dispatch(nowMs);
    if (this.#classes.waiters.has(waiter)) this.#vetWaiter(waiter, nowMs);
  }

  /**
   * Lets a probe through. It needs no turn, and heeds neither reservations nor a lowered limit:
   * only the capacity.
   */
  #probe(waiter: Waiter, nowMs: number): void {
    const { request } = waiter;
    if (this.#isHalted) return this.#crowdOut(waiter, "paused", true, nowMs);
    if (!this.#pool.fitsCeiling(request.slots)) {
      return this.#shed(waiter, circuitOpen({ waitMs: PROBE_RETRY_MS, isOwn: false }, false));
    }
    const charge = this.#rates.charge(request, nowMs);
    if (charge.kind === "charged") this.#grant(waiter, charge, nowMs);
    else this.#shed(waiter, rateSpent(charge, request.requests));
  }

  /** Refuses a newcomer that would wait in vain, or else makes room for it. */
  #vetWaiter(waiter: Waiter, nowMs: number): void {
    const { request } = waiter;
    const queue = this.#classes.queueOf(waiter);
    const { queueMax, waitMsMax } = queue.trafficClass;
    const pauseMs = this.#controller.pauseMs(request, nowMs);
    const predictMs = (): number => pauseMs + (queue.predictWaitMs(waiter, nowMs) ?? 0);

    if (queueMax === 0) {
      if (pauseMs > 0) return this.#crowdOut(waiter, "paused", true, nowMs);
      const why = this.#isOverOwnLimit(waiter, nowMs) ? "throttled" : "full";
      return this.#crowdOut(waiter, why, this.#isHalted || request.slots <= 1, nowMs);
    }
    if (nowMs + predictMs() >= waiter.deadlineMs) {
      // What is left without this request would stand before one of any size.
      this.#classes.remove(waiter);
      const isRepeatable = predictMs() >= waitMsMax;
      return this.#crowdOut(waiter, pauseMs > 0 ? "paused" : "tooSlow", isRepeatable, nowMs);
    }
    const loser = queue.overflow;
    if (loser) this.#crowdOut(loser, "queueFull", loser === waiter, nowMs);
  }

  #dispatch(nowMs: number): void {
    const limit = this.#controller.limit(nowMs);
    this.#unblockedAtMs = this.#controller.nextStepMs(nowMs);
    if (this.#isHalted || this.#classes.waiters.size === 0) return;
    // Those that wait for other calls' holds to end. That may take minutes, so other tenants go past.
    let awaitingHolds: Set<Waiter> | undefined;
    const mustWait = (waiter: Waiter): boolean =>
      awaitingHolds?.has(waiter) || this.#isThrottled(waiter, nowMs);
    let isTurnHeld = false;
    for (const queue of this.#classes.queues) queue.resumeUnless(mustWait);
    for (;;) {
      for (const queue of this.#classes.queues) queue.holdWhile(mustWait);
      const selection = this.#classes.choose(limit, isTurnHeld);
      if (!selection) return;
      const { waiter } = selection.chosen;
      const charge = this.#rates.charge(waiter.request, nowMs);
      if (charge.kind === "charged") {
        this.#classes.serve(selection, nowMs);
        this.#grant(waiter, charge, nowMs);
      } else if (this.#awaitRefill(waiter, charge, nowMs)) {
        if (charge.violations.some(({ shortfall }) => shortfall && isOnlyHeld(shortfall)))
          (awaitingHolds ??= new Set()).add(waiter);
        else if (selection.chosen === selection.turn) isTurnHeld = true;
        else return;
      }
    }
  }

  /** Whether a pause or its tenant's own limit keeps a waiter back. Others then go past it. */
  #isThrottled(waiter: Waiter, nowMs: number): boolean {
    const pauseMs = this.#controller.pauseMs(waiter.request, nowMs);
    if (pauseMs === 0 && !this.#isOverOwnLimit(waiter, nowMs)) return false;
    const freeAtMs =
      pauseMs > 0 ? nowMs + pauseMs : this.#controller.nextStepMs(nowMs, waiter.request.tenant);
    this.#unblockedAtMs = Math.min(this.#unblockedAtMs, freeAtMs);
    return true;
  }

  #isOverOwnLimit(waiter: Waiter, nowMs: number): boolean {
    const limit = this.#controller.ownLimit(waiter.request.tenant, nowMs);
    return (
      limit < Infinity &&
      !this.#pool.fitsTenant(waiter, this.#classes.queueOf(waiter).trafficClass, limit)
    );
  }

  /**
   * Lets a waiter wait for a refill or sheds it, and returns whether it stays. It keeps its turn,
   * or small requests would take each refill.
   */
  #awaitRefill(waiter: Waiter, refused: Refused, nowMs: number): boolean {
    const refilledAtMs = nowMs + refused.violations[0].waitMs;
    const { queueMax, waitMsMax } = this.#classes.queueOf(waiter).trafficClass;
    const stays = queueMax > 0 && refilledAtMs < waiter.deadlineMs;
    this.signals.note("rateSpent", stays ? refilledAtMs : nowMs);
    if (stays) {
      this.#unblockedAtMs = Math.min(this.#unblockedAtMs, refilledAtMs);
      return true;
    }
    const shed = rateSpent(refused, waiter.request.requests);
    const isHopeless = queueMax === 0 || refilledAtMs >= nowMs + waitMsMax;
    this.#shed(waiter, { ...shed, isRepeatable: shed.isRepeatable && isHopeless });
    return false;
  }

  #grant(waiter: Waiter, charged: Charged, nowMs: number): void {
    const { tenant, isRetry } = waiter.request;
    const pass = this.#breaker.letThrough(tenant, nowMs);
    waiter.run = { pass, charged, grantedAtMs: nowMs, epoch: this.#controller.epoch };
    this.#pool.take(waiter, nowMs);
    if (!isRetry) this.#retries.noteFirstAttempt(nowMs, tenant);
    this.#quota.noteUse(waiter.request, waiter.work, nowMs);
    const waitedMs = Math.max(0, nowMs - waiter.arrivedAtMs);
    const slowdown = this.#quota.slowdownOf(waiter.request, nowMs);
    this.#verdicts.push([waiter, { kind: "granted", waitedMs, ...slowdown, ...charged.terms }]);
    if (this.#breaker.isProbing(tenant)) this.#shedLockedOut(nowMs);
  }

  #crowdOut(waiter: Waiter, why: Crowding, isRepeatable: boolean, nowMs: number): void {
    // A retry stands lower than a first attempt, so its fate says nothing of theirs.
    const speaksForOthers = isRepeatable && !waiter.request.isRetry;
    const random = this.#ports.random();
    if (this.#isHalted) return this.#shed(waiter, halted(why, random, speaksForOthers));
    if (why === "full" || why === "queueFull" || why === "tooSlow")
      this.signals.note("crowded", nowMs);
    const drainMs = this.#classes.queueOf(waiter).predictDrainMs(nowMs);
    const pauseMs = this.#controller.pauseMs(waiter.request, nowMs);
    const shed = crowdedOut(why, pauseMs + jitteredWaitMs(drainMs, random), speaksForOthers);
    this.#shed(waiter, pauseMs > 0 ? { ...shed, model: waiter.request.model } : shed);
  }

  #shed(waiter: Waiter, shed: Shed): void {
    this.#classes.remove(waiter);
    this.#verdicts.push([waiter, shed]);
  }

  #report({ request, run }: Waiter, outcome: Outcome, nowMs: number): void {
    if (!run || run.outcome) return;
    run.outcome = outcome;
    if (outcome.kind === "throttled" || outcome.kind === "unpaid")
      this.signals.note("throttled", nowMs);
    this.#quota.noteHeaders(request, outcome, nowMs);
    this.#follow(request, this.#breaker.noteAnswer(run.pass, outcome.kind, nowMs), nowMs);
    this.#controller.note(request, outcome, run.epoch, nowMs);
  }

  #close(waiter: Waiter, closing: Closing, nowMs: number): void {
    const { request, run } = waiter;
    this.#classes.remove(waiter);
    if (!run) return;
    waiter.run = undefined;
    this.#pool.release(waiter);
    run.charged.settle(closing, nowMs);
    if (run.outcome?.kind === "served") {
      this.#follow(request, this.#breaker.noteEnding(run.pass, closing.brokeOff, nowMs), nowMs);
    } else if (!run.outcome && closing.brokeOff) {
      this.#follow(request, this.#breaker.noteAnswer(run.pass, "failed", nowMs), nowMs);
    } else {
      this.#breaker.abandon(run.pass);
    }
  }

  #follow({ tenant }: SlotRequest, { shared, own }: BreakerChange, nowMs: number): void {
    if (shared === "closed") this.#controller.startRamp(nowMs);
    else if (own === "closed") this.#controller.startRamp(nowMs, tenant);
    if (shared === "opened" || own === "opened") this.#shedLockedOut(nowMs);
  }

  #shedLockedOut(nowMs: number): void {
    for (const waiter of this.#classes.waiters) {
      const lockout = this.#breaker.lockoutOf(waiter.request.tenant, nowMs);
      if (lockout) this.#shed(waiter, circuitOpen(lockout, true));
    }
  }
}
