import {
  withEarlierCharge,
  type AttemptRecord,
  type UsageRecord,
} from "../../core/cost/usage-record.ts";
import { SLOWDOWN_MS } from "../../core/limits/limit-checker.ts";
import type { CountMeter, LimitStatus } from "../../core/limits/limit.ts";
import type { Closing, Outcome, RefillSignal, Shed } from "../../core/scheduler/types.ts";
import { Refusal } from "../../lib/http/refusal.ts";
import type { MadeIds } from "../../state/tenant/provider-ids.ts";
import { closeReasonOf } from "../../state/tenant/rpc.ts";
import type { Scope } from "../request/scope.ts";
import { AttemptMetrics } from "./attempt-metrics.ts";
import { callWithinTimeout, interrupted, type Attempt, type UpstreamCall } from "./attempt.ts";
import { CostMeter, UNMETERED } from "./cost-meter.ts";
import type { Gateway } from "./gateway.ts";
import { chargedCost } from "./hold-calls.ts";
import type { Kept } from "./hold-id.ts";
import { declined, mergeLimits, notAdmitted, type NotAdmitted } from "./limit-refusal.ts";
import { FREE_GRANT, type Grant, type LimitRequest, type NotGranted } from "./limiter.ts";
import { maxWaitMsOf, slotRequestOf, withLoweredCap, type Priced } from "./priced.ts";
import { FREE_TICKET, isTicket, UNSENT, type Ticket } from "./upstream-gate.ts";

/** A grant that is older than this is checked again before its request is sent. */
const FRESH_MS = 1000;

const TOO_LATE: Shed = {
  kind: "shed",
  code: "queue_timeout",
  reason: "Sluice-Deadline passed before the request could start.",
  retryAfterMs: 1000,
  isRepeatable: false,
};

interface Admitted {
  readonly gateway: Gateway;
  readonly priced: Priced;
  readonly request: LimitRequest;
  readonly grant: Grant;
  readonly earlier: readonly AttemptRecord[];
  readonly scope: Scope;
  /** The admission at another member of its pool, which has paid its `requests`. */
  readonly payer?: Admission;
}

interface Settlement {
  readonly record: UsageRecord;
  /** Resolves when the tenant's object knows. */
  readonly told: Promise<void> | undefined;
}

/**
 * An operation that its tenant's limits have admitted at one target. Each attempt is `slot`,
 * `attempt` and `report`. It is settled once, by `finish` or else when its scope ends.
 */
export class Admission {
  readonly kind = "admitted";
  readonly gateway: Gateway;
  readonly grant: Grant;
  /** The tenant's limits, as the admission left them. */
  readonly limits: readonly LimitStatus[];
  readonly scope: Scope;
  readonly #request: LimitRequest;
  readonly #metrics: AttemptMetrics;
  readonly #admittedAtMs = Date.now();
  /** The attempts that have ended, those at earlier targets first. */
  readonly #ended: AttemptRecord[];
  #priced: Priced;
  #ownAttempts = 0;
  #isAttempting = false;
  #isStream = false;
  #isRelayed = false;
  #costMeter: CostMeter;
  #ticket = FREE_TICKET;
  #offered: Ticket | Shed | Refusal | undefined;
  #hasSpare = false;
  #shed: Shed | undefined;
  #madeIds: MadeIds | undefined;
  #refill = { refillFactor: 1, untilMs: 0 };
  #settlement: Settlement | undefined;
  #ticketClosed: Promise<void> | undefined;

  constructor({ gateway, priced, request, grant, earlier, scope, payer }: Admitted) {
    const { mode } = priced.operation;
    this.gateway = gateway;
    this.#priced = withLoweredCap(priced, grant.outputCap);
    this.grant = grant;
    this.limits = payer ? mergeLimits(payer.limits, grant.limits) : grant.limits;
    this.scope = scope;
    this.#request = request;
    this.#ended = [...earlier];
    this.#metrics = new AttemptMetrics(gateway.telemetry, priced, scope);
    this.#costMeter = new CostMeter(mode === "job-submit" ? UNMETERED : this.#priced.quote);
    // Unless `finish` came first, a submission keeps its charge, as its job may have been stored.
    // `gate.acquire` waits for the settlement, so that the next piece of work finds the slots free.
    const keepsCharge = mode === "job-submit" || mode === "cache-hit" || mode === "forward-auth";
    scope.defer(() => this.#settle(mode === "work", keepsCharge));
    if (mode !== "job-submit" && mode !== "job-run") scope.keepRenewing(() => this.#endIfDenied());
    if (grant.hold) scope.keepRenewing(() => this.#renewHold());
  }

  /** The operation as it is sent, under the lowest cap that any limit has left it. */
  get priced(): Priced {
    return this.#priced;
  }

  /** The meter of the latest attempt, which is the one that the tenant pays for. */
  get costMeter(): CostMeter {
    return this.#costMeter;
  }

  get holdId(): string | undefined {
    return this.#request.descriptor.hold?.id;
  }

  /** How many attempts the request has begun, at this target and at earlier ones. */
  get attempts(): number {
    return this.#ended.length + Number(this.#isAttempting);
  }

  /** How many attempts the request has begun at this target alone. */
  get ownAttempts(): number {
    return this.#ownAttempts;
  }

  /**
   * Gives the next `slot` the answer of a pool, which has been asked already. While that has a spare
   * member, a short quota at this one is no reason to slow the tenant down.
   */
  offer(answer: Ticket | Shed | Refusal, hasSpare: boolean): void {
    this.#offered = answer;
    this.#hasSpare = hasSpare;
    if (this.#settlement) this.#declineOffer();
  }

  /** Settles unsent, but keeps the `requests` charge for the admission that has replaced it. */
  handOver(): void {
    this.#settle(false, true);
  }

  /** Waits for a place at the upstream. Returns why the next attempt cannot be made, if so. */
  async slot(): Promise<NotAdmitted | undefined> {
    const { scope, priced } = this;
    const isRetry = this.#ownAttempts > 0;
    const refused = scope.interruption ? undefined : await this.#takeTicket(isRetry);
    if (refused && !scope.interruption) {
      this.#metrics.shed(refused.code);
      if (refused instanceof Refusal) return { ...declined(refused), kind: "shed" };
      if (!isRetry) this.#shed = refused;
      return notAdmitted(refused, this.#request.descriptor, priced.target.upstream.name);
    }
    const denial = scope.interruption
      ? undefined
      : await this.recheck(isRetry || this.#ticket.hasQueued);
    const refusal = scope.interruption ? interrupted(scope.interruption, priced) : denial;
    if (!refusal) return undefined;
    this.endAttempt();
    return { ...declined(refusal), kind: "final" };
  }

  /** Checks that the caller is still welcome, as its key may have been revoked while the request waited. */
  async recheck(hasWaited = false): Promise<Refusal | undefined> {
    const { delayMs, isUnlimited } = this.grant;
    const isFresh = !hasWaited && delayMs === 0 && Date.now() - this.#admittedAtMs < FRESH_MS;
    if (isFresh || isUnlimited) return undefined;
    const answer = await this.#acquire("recheck");
    return answer.kind === "granted" ? undefined : answer.refusal;
  }

  /** Calls the upstream once, on the place that `slot` took. */
  async attempt<Answer extends { status: number }>(
    call: UpstreamCall<Answer>,
  ): Promise<Attempt<Answer>> {
    const costMeter = (this.#costMeter = new CostMeter(this.priced.quote));
    this.#metrics.send(costMeter, this.#ticket.waitedMs, this.attempts, this.#ownAttempts++ > 0);
    this.#isAttempting = true;
    this.#isStream = false;
    this.scope.note({ attempts: this.attempts });
    const attempt = await callWithinTimeout(call, this.priced, costMeter, this.scope);
    if (attempt.outcome) this.#metrics.answer(attempt.answer);
    return attempt;
  }

  /** Tells the upstream's gate how the attempt was met. */
  async report(outcome: Outcome, isStream = false): Promise<void> {
    this.#isStream = isStream;
    this.#slowDown(await this.#ticket.report(outcome));
    // A stream settles too late for the slowdown to matter then.
    const { relay } = this.grant;
    if (isStream && relay && this.#feedback.refillFactor < 1)
      this.scope.waitUntil(relay.renew(this.#feedback));
  }

  /** Gives the upstream's place up, at what the attempt on it has cost. */
  endAttempt(): void {
    this.#closeTicket(this.#costMeter.read().charged);
  }

  /** Gives one kind of slot back early: the tenant's, and with `concurrent` the upstream's too. */
  release(meter: CountMeter): void {
    void this.grant.release(meter);
    if (meter === "concurrent") this.#ticket.releaseSlots();
  }

  /** The grant that holds a stream's slots and relays it. One that was not announced takes them now. */
  async openStream(): Promise<Grant | NotAdmitted> {
    const { grant } = this;
    this.#isRelayed = true;
    if (grant.isUnlimited) return FREE_GRANT;
    return grant.relay && this.#request.descriptor.isStream ? grant : this.#acquire("stream");
  }

  /** Takes a running stream's slots again, after its tenant's object has restarted. */
  resumeStream(): Promise<Grant | NotGranted> {
    const descriptor = { ...this.#request.descriptor, isResumed: true };
    return this.#askAgain({ kind: "stream", descriptor, admitsOnError: false });
  }

  /**
   * Leaves the attempt to the caller: the objects store what it holds for `ttlMs`, and the request may
   * end. Returns nothing if nothing is held. If it fails or is interrupted, all is given back as usual.
   */
  async keep(ttlMs: number): Promise<Kept | undefined> {
    const { scope, grant } = this;
    const { target, quote } = this.priced;
    const ticket = this.#ticket;
    const id = this.holdId ?? crypto.randomUUID();
    await ticket.keep?.({ id, ttlMs });
    const tenants = (await grant.keep?.({ id, ttlMs })) ?? [];
    if (this.#settlement) return undefined;

    const record = { attempts: [], charged: {}, basis: undefined, hadBadFigure: false };
    this.#settlement = { record, told: undefined };
    this.#metrics.keep(ticket.waitedMs, this.#costMeter);
    this.#metrics.close(1);
    scope.note({ attempts: 1, usage: { ...record, isInLedger: grant.hold?.isInLedger } });
    if (tenants.length === 0 && !ticket.keep) return undefined;
    const purchase = quote.terms && this.#metrics.purchaseOf(quote.calls[0]?.model);
    return { id, tenants, upstream: ticket.keep && target.upstream.name, purchase };
  }

  /** Settles now. Resolves when the objects know, so that what comes next is not refused for what this held. */
  async finish(): Promise<UsageRecord> {
    const { record, told } = this.#settle(true);
    await Promise.allSettled([this.#ticketClosed, told]);
    return record;
  }

  /** Finishes with the ids that a plain answer made. Once that resolves, the tenant may name them. */
  finishWith(madeIds: MadeIds): Promise<UsageRecord> {
    this.#madeIds = madeIds;
    return this.finish();
  }

  /** Finishes, to make way for a fallback. Only a model's time-out is charged, as its provider bills that. */
  abandon(): Promise<UsageRecord> {
    this.endAttempt();
    if (this.#ownAttempts > 0 && !this.#costMeter.hasTimedOut)
      this.#costMeter = new CostMeter(this.priced.quote);
    return this.finish();
  }

  get #feedback(): RefillSignal {
    const slowdownMs = this.#refill.untilMs - Date.now();
    return { refillFactor: slowdownMs > 0 ? this.#refill.refillFactor : 1, slowdownMs };
  }

  #slowDown(signal: RefillSignal | undefined): void {
    if (!signal || this.#hasSpare) return;
    const durationMs = Math.ceil(Math.min(signal.slowdownMs ?? Infinity, SLOWDOWN_MS));
    this.#refill = { refillFactor: signal.refillFactor, untilMs: Date.now() + durationMs };
  }

  #declineOffer(): void {
    if (this.#offered && isTicket(this.#offered)) void this.#offered.close(UNSENT);
    this.#offered = undefined;
  }

  #closeTicket(cost: AttemptRecord["cost"]): void {
    const ticket = this.#ticket;
    this.#ticket = FREE_TICKET;
    this.#ticketClosed =
      ticket.close(this.#isAttempting ? this.#recordAttempt(cost) : UNSENT) ?? this.#ticketClosed;
  }

  #recordAttempt(cost: AttemptRecord["cost"]): Closing {
    this.#isAttempting = false;
    const { target, quote } = this.priced;
    const attempt = { upstream: target.upstream.name, model: quote.calls[0]?.model, cost };
    this.#ended.push(attempt);
    this.#metrics.complete(attempt);
    // Only the relay can tell a broken upstream from a departed client.
    const brokeOff = this.#isStream && this.scope.outcome === "upstream_broken";
    return { wasSent: true, used: cost, brokeOff };
  }

  async #takeTicket(isRetry: boolean): Promise<Shed | Refusal | undefined> {
    const { gateway, priced, scope } = this;
    this.#metrics.arrive(isRetry);
    // A cancellation must not queue behind the work that it cancels.
    if (this.grant.isExempt) return undefined;
    const offered = this.#offered;
    this.#offered = undefined;
    if (!offered && (maxWaitMsOf(priced.operation, scope) ?? 0) < 0) return TOO_LATE;
    const gate = gateway.upstreamGate(priced.target.upstream);
    const { admitsOnError } = this.#request;
    const answer =
      offered ?? (await gate.acquire(slotRequestOf(priced, scope, isRetry), scope, admitsOnError));
    // An earlier target's wait must not pass for this one's.
    if (priced.trafficClass)
      scope.addToLog({ class: priced.trafficClass.name, queue_ms: undefined });
    if (answer instanceof Refusal || answer.kind === "shed") return answer;
    if (priced.trafficClass) scope.addToLog({ queue_ms: answer.waitedMs });
    this.#ticket = answer;
    this.#priced = withLoweredCap(priced, answer.outputCap);
    this.#slowDown(answer.refill);
    return undefined;
  }

  /** Asks the limits again, for something that goes by neither the plan nor ids. */
  async #askAgain(changes: Partial<LimitRequest>): Promise<Grant | NotGranted> {
    const answer = await this.gateway.limiter.acquire({ ...this.#request, ...changes }, this.scope);
    if (answer.kind === "stale-plan" || answer.kind === "unowned")
      throw new Error(`A ${changes.kind} was answered with ${answer.kind}`);
    return answer;
  }

  async #acquire(kind: "stream" | "recheck"): Promise<Grant | NotAdmitted> {
    const answer = await this.#askAgain({ kind });
    const { name } = this.priced.target.upstream;
    return answer.kind === "granted" ? answer : notAdmitted(answer, this.#request.descriptor, name);
  }

  /** Ends a long request whose caller is no longer welcome. The tenant's object ends a stream by itself. */
  #endIfDenied(): void {
    if (this.#isRelayed) return;
    const checked = this.#askAgain({ kind: "recheck", admitsOnError: false }).then((answer) => {
      if (answer.kind === "denied") this.scope.interrupt(closeReasonOf(answer));
    });
    this.scope.waitUntil(checked);
  }

  #renewHold(): void {
    if (!this.#settlement) this.grant.hold?.renew(chargedCost(this.#costMeter.soFar()));
  }

  /** Closes the ticket, and then the grant. A request that reached no upstream is refunded whole. */
  #settle(isAwaited: boolean, keepsCharge = false): Settlement {
    if (this.#settlement) return this.#settlement;
    this.#declineOffer();
    const reading = this.#costMeter.read();
    this.#closeTicket(reading.charged);
    this.#metrics.close(this.attempts);
    const record = {
      attempts: this.#ended,
      ...reading,
      ...(this.grant.hold?.isInLedger && { isInLedger: true }),
    };
    this.scope.note({ usage: withEarlierCharge(record, this.scope.notes.usage) });
    const used = {
      ...record.charged,
      requests: this.#ownAttempts > 0 || keepsCharge ? undefined : 0,
    };
    const isFree = this.#costMeter.stage === "unsent" && record.basis === "refunded";
    const ending = this.grant.hold && {
      cost: isFree ? undefined : chargedCost(record),
      madeIds: this.#madeIds,
    };
    const told = this.grant.settle(
      used,
      { shed: this.#shed, ...this.#feedback },
      isAwaited,
      ending,
    );
    return (this.#settlement = { record, told });
  }
}
