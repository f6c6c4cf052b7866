import type { KeepTerms } from "../../core/limits/hold.ts";
import type { LimitChecker } from "../../core/limits/limit-checker.ts";
import type { BreakerState } from "../../core/scheduler/breaker.ts";
import { scaleVerdictOf } from "../../core/scheduler/scale.ts";
import { Scheduler } from "../../core/scheduler/scheduler.ts";
import type { Capacity, Closing, Shed, SlotRequest, Verdict } from "../../core/scheduler/types.ts";
import { log } from "../../lib/util/log.ts";
import { AuditLog, OPERATOR } from "../storage/audit-log.ts";
import type { Database } from "../storage/database.ts";
import type { Platform } from "../storage/platform.ts";
import { BudgetHoldTable } from "./hold-table.ts";
import { KeptTickets } from "./kept-tickets.ts";
import {
  applyChange,
  NO_OVERRIDES,
  overriddenCapacity,
  writeCapacity,
  type OverridesChange,
  type UpstreamOverrides,
} from "./overrides.ts";
import type { Arrival, KeptEnding, TicketRpc, UpstreamState } from "./rpc.ts";
import { UpstreamTicket } from "./ticket.ts";

const BREAKER_KEY = "breaker";
const OVERRIDES_KEY = "steering";

/** Ends the wait of a caller that has left, as a call that stays pending would keep the object billed. */
const WITHDRAWN: Shed = {
  kind: "shed",
  code: "queue_timeout",
  reason: "The request left the queue.",
  retryAfterMs: 1000,
  isRepeatable: false,
};

/** What an upstream's rules need of their Durable Object. */
export interface UpstreamPorts extends Platform {
  readonly limitChecker: LimitChecker;
  /** Reads an upstream's capacity from the object's own policy. */
  ownCapacity(upstream: string): Capacity | undefined;
  /** Calls `tick` at that time, in place of any earlier wish. Without a time, calls it never. */
  wakeAt(atMs: number | undefined): void;
  onBreakerOpen(upstream: string): void;
}

interface InForce {
  readonly scheduler: Scheduler;
  readonly kept: KeptTickets;
  /** The capacity before the operator's overrides. */
  readonly inPolicy: Capacity;
  /** `inPolicy` as text, to compare a caller's capacity with. */
  readonly version: string;
}

function audited({ isPaused, capacity, isOverridden, breaker }: UpstreamState): object {
  return { paused: isPaused, capacity, overridden: isOverridden, breaker };
}

/** Runs one upstream's scheduler, under the callers' capacity and the operator's overrides. */
export class UpstreamController {
  readonly #database: Database;
  readonly #ports: UpstreamPorts;
  #inForce: InForce | undefined;

  constructor(database: Database, ports: UpstreamPorts) {
    this.#database = database;
    this.#ports = ports;
  }

  /** Grants, queues or sheds a request. One that is not shed at once gets a ticket. */
  acquire(upstream: string, request: SlotRequest, callers?: Capacity): Arrival<TicketRpc> {
    const { now, expose } = this.#ports;
    const { scheduler, kept } = this.#adopt(upstream, callers);
    let verdict: Verdict | undefined;
    let decide: (verdict: Verdict) => void;
    const decided = new Promise<Verdict>((resolve) => (decide = resolve));
    const place = scheduler.arrive(request, now(), (given) => decide((verdict = given)));
    this.#scheduleWake();
    if (verdict?.kind === "shed") return { verdict };

    const ticket = expose(
      new UpstreamTicket(place, {
        kept,
        now,
        refillFactor: () => scheduler.refillFactor(request, now()),
        onChange: () => this.#scheduleWake(),
        onClose: () => decide(WITHDRAWN),
      }),
    );
    return verdict ? { ticket, verdict } : { ticket, decided: () => decided };
  }

  settleHold(upstream: string, id: string, closing: Closing, callers?: Capacity): void {
    this.#adopt(upstream, callers).scheduler.settleHold(id, closing, this.#ports.now());
    this.#scheduleWake();
  }

  renewKept(upstream: string, terms: KeepTerms, callers?: Capacity): boolean {
    const isRenewed = this.#adopt(upstream, callers).kept.renew(terms, this.#ports.now());
    this.#scheduleWake();
    return isRenewed;
  }

  settleKept(upstream: string, id: string, ending: KeptEnding, callers?: Capacity): boolean {
    const { kept } = this.#adopt(upstream, callers);
    const isSettled = kept.settle(id, ending.closing, ending.outcome, this.#ports.now());
    this.#scheduleWake();
    return isSettled;
  }

  inspect(upstream: string, callers?: Capacity): UpstreamState {
    const { isPaused, capacity } = this.#overrides;
    const { scheduler, inPolicy } = this.#adopt(upstream, callers);
    const nowMs = this.#ports.now();
    const status = { ...scheduler.status(nowMs), isPaused };
    return {
      ...status,
      scale: scaleVerdictOf(
        { ...status, signals: scheduler.signals.recent(nowMs) },
        inPolicy.classes,
      ),
      quotas: scheduler.quotas(nowMs),
      capacity: writeCapacity(inPolicy, capacity),
      isOverridden: Object.keys(capacity).length > 0,
    };
  }

  /** Stores, applies and audits the operator's change, unless it changes nothing. */
  override(upstream: string, change: OverridesChange, callers?: Capacity): UpstreamState {
    const { scheduler, inPolicy } = this.#adopt(upstream, callers);
    const before = this.inspect(upstream);
    const old = this.#overrides;
    const next = applyChange(old, change);
    const isResized = JSON.stringify(next.capacity) !== JSON.stringify(old.capacity);
    if (!isResized && next.isPaused === old.isPaused && !change.resetsBreaker) return before;

    const nowMs = this.#ports.now();
    this.#database.put(OVERRIDES_KEY, next);
    // Halted meanwhile, so that no waiter is granted under half of the change.
    scheduler.setHalted(true, nowMs);
    if (isResized) scheduler.resize(overriddenCapacity(inPolicy, next.capacity), nowMs);
    if (change.resetsBreaker) scheduler.resetBreaker(nowMs);
    scheduler.setHalted(next.isPaused, nowMs);
    this.#scheduleWake();

    const after = this.inspect(upstream);
    const entry = { target: upstream, before: audited(before), after: audited(after) };
    new AuditLog(this.#database).add(OPERATOR, { action: "upstream.update", ...entry }, nowMs);
    return after;
  }

  /** Does what time has made due. Call it when `wakeAt` asked. */
  tick(): void {
    this.#inForce?.kept.expire(this.#ports.now());
    this.#inForce?.scheduler.tick(this.#ports.now());
    this.#scheduleWake();
  }

  get #overrides(): UpstreamOverrides {
    return this.#database.get<UpstreamOverrides>(OVERRIDES_KEY) ?? NO_OVERRIDES;
  }

  /**
   * Puts the caller's capacity in force. The object cannot tell which of two policies is the newer,
   * so it follows each caller, with one scheduler that keeps its slots and queues throughout.
   */
  #adopt(upstream: string, callers: Capacity | undefined): InForce {
    const before = this.#inForce;
    before?.kept.expire(this.#ports.now());
    const inPolicy = callers ?? before?.inPolicy ?? this.#ports.ownCapacity(upstream);
    if (!inPolicy) throw new Error(`The policy gives the upstream ${upstream} no capacity`);
    const version = JSON.stringify(inPolicy);
    if (before?.version === version) return before;

    const { capacity, isPaused } = this.#overrides;
    const overridden = overriddenCapacity(inPolicy, capacity);
    const scheduler =
      before?.scheduler ??
      new Scheduler(overridden, {
        limitChecker: this.#ports.limitChecker,
        holdStore: new BudgetHoldTable(this.#database),
        random: this.#ports.random,
        savedBreaker: this.#database.get<BreakerState>(BREAKER_KEY),
        saveBreaker: (state) => this.#saveBreaker(upstream, state),
      });
    const kept = before?.kept ?? new KeptTickets(this.#database, scheduler);
    kept.expire(this.#ports.now());
    this.#inForce = { scheduler, kept, inPolicy, version };
    if (before) scheduler.resize(overridden, this.#ports.now(), true);
    else scheduler.setHalted(isPaused, this.#ports.now());
    this.#scheduleWake();
    return this.#inForce;
  }

  /** Stores the breaker, and reports a change of phase. A failed probe, which opens it again, is none. */
  #saveBreaker(upstream: string, state: BreakerState): void {
    const before = this.#database.get<BreakerState>(BREAKER_KEY)?.phase ?? "closed";
    this.#database.put(BREAKER_KEY, state);
    if (state.phase === before) return;
    log("breaker", { upstream, outcome: state.phase });
    if (state.phase !== "closed") this.#ports.onBreakerOpen(upstream);
  }

  #scheduleWake(): void {
    // Only a waiter is worth a timer. Otherwise the next call expires what is overdue.
    const dueAtMs = this.#inForce?.scheduler.nextWakeMs;
    const expiryMs = this.#inForce?.kept.nextExpiryMs ?? Infinity;
    this.#ports.wakeAt(dueAtMs === undefined ? undefined : Math.min(dueAtMs, expiryMs));
  }
}
