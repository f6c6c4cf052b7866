import { DurableObject } from "cloudflare:workers";
import type { BreakerState } from "../src/core/scheduler/breaker.ts";
import { judgeScale } from "../src/core/scheduler/scale.ts";
import { Scheduler } from "../src/core/scheduler/scheduler.ts";
import type { Capacity, Shed, SlotRequest, Verdict } from "../src/core/scheduler/types.ts";
import { log } from "../src/lib/util/log.ts";
import { policyOf, type PolicyLoader } from "../src/policy/load.ts";
import type { Env } from "../src/runtime/env.ts";
import { OBJECT_DELAY_MS, reportSoon } from "../src/runtime/monitor.ts";
import { reporter } from "../src/runtime/reporter.ts";
import { breakerAlert } from "../src/state/monitor/alert.ts";
import {
  AuditLog,
  CREATE_AUDIT,
  OPERATOR,
  type AuditEntry,
} from "../src/state/storage/audit-log.ts";
import {
  applyChange,
  NO_OVERRIDES,
  overriddenCapacity,
  writeCapacity,
  type OverridesChange,
  type UpstreamOverrides,
} from "../src/state/upstream/overrides.ts";
import type { Arrival, UpstreamRpc, UpstreamState } from "../src/state/upstream/rpc.ts";
import { CREATE_ACCOUNTS } from "./counter-table.ts";
import { DurableLimits } from "./durable-limits.ts";
import { Schema } from "./schema.ts";
import { RemoteTicket } from "./ticket.ts";

const MIGRATIONS = [CREATE_ACCOUNTS, CREATE_AUDIT];
const BREAKER_KEY = "breaker";
const STEERING_KEY = "steering";

/** Ends the wait of a caller that has left, as a call that stays pending would keep the object billed. */
const WITHDRAWN: Shed = {
  kind: "shed",
  code: "queue_timeout",
  reason: "The request left the queue.",
  retryAfterMs: 1000,
  isRepeatable: false,
};

interface InForce {
  readonly scheduler: Scheduler;
  /** The capacity before the operator's changes, and the same as text, to compare a caller's with. */
  readonly inPolicy: Capacity;
  readonly version: string;
}

function audited({ isPaused, capacity, isOverridden, breaker }: UpstreamState): object {
  return { paused: isPaused, capacity, overridden: isOverridden, breaker };
}

/** One upstream's capacity, queues and breaker, shared by all tenants. */
export abstract class Upstream extends DurableObject<Env> implements UpstreamRpc {
  protected abstract readonly loadPolicy: PolicyLoader;
  readonly #schema = new Schema(this.ctx.storage, MIGRATIONS, (reason) => this.ctx.abort(reason));
  readonly #durableLimits = new DurableLimits(this.ctx.storage, this.#schema);
  readonly #audit = new AuditLog(this.#schema);
  #inForce: InForce | undefined;
  #timer: ReturnType<typeof setTimeout> | null = null;
  #wakeMs: number | undefined;

  acquire(upstream: string, ask: SlotRequest, callers?: Capacity): Arrival<RemoteTicket> {
    const { scheduler } = this.#adopt(upstream, callers);
    const decision = Promise.withResolvers<Verdict>();
    const now: { verdict?: Verdict } = {};
    const place = scheduler.arrive(ask, Date.now(), (verdict) => {
      now.verdict = verdict;
      decision.resolve(verdict);
    });
    this.#scheduleWake();
    if (now.verdict?.kind === "shed") return { verdict: now.verdict };

    const ticket = new RemoteTicket(place, {
      refillFactor: () => scheduler.refillFactor(ask, Date.now()),
      onChange: () => this.#scheduleWake(),
      onClose: () => decision.resolve(WITHDRAWN),
    });
    return now.verdict
      ? { ticket, verdict: now.verdict }
      : { ticket, decided: () => decision.promise };
  }

  inspect(upstream: string, callers?: Capacity): UpstreamState {
    const { isPaused, capacity } = this.#steering;
    const { scheduler, inPolicy } = this.#adopt(upstream, callers);
    const status = { ...scheduler.status(Date.now()), isPaused };
    return {
      ...status,
      scale: judgeScale({ ...status, signs: scheduler.signs.recent(Date.now()) }, inPolicy.classes),
      capacity: writeCapacity(inPolicy, capacity),
      isOverridden: Object.keys(capacity).length > 0,
    };
  }

  steer(upstream: string, change: OverridesChange, callers?: Capacity): UpstreamState {
    const { scheduler, inPolicy } = this.#adopt(upstream, callers);
    const before = this.inspect(upstream);
    const old = this.#steering;
    const next = applyChange(old, change);
    const isResized = JSON.stringify(next.capacity) !== JSON.stringify(old.capacity);
    if (!isResized && next.isPaused === old.isPaused && !change.resetsBreaker) return before;

    const nowMs = Date.now();
    this.#schema.put(STEERING_KEY, next);
    // Halted meanwhile, so that no waiter is granted under half of the change.
    scheduler.setHalted(true, nowMs);
    if (isResized) scheduler.resize(overriddenCapacity(inPolicy, next.capacity), nowMs);
    if (change.resetsBreaker) scheduler.resetBreaker(nowMs);
    scheduler.setHalted(next.isPaused, nowMs);
    this.#scheduleWake();

    const after = this.inspect(upstream);
    const entry = { target: upstream, before: audited(before), after: audited(after) };
    this.#audit.add(OPERATOR, { action: "upstream.update", ...entry }, nowMs);
    return after;
  }

  listAudit(limit: number, beforeId?: number): AuditEntry[] {
    return this.#audit.list(limit, beforeId);
  }

  override alarm(): void {
    this.#durableLimits.sweep();
  }

  get #steering(): UpstreamOverrides {
    return this.ctx.storage.kv.get<UpstreamOverrides>(STEERING_KEY) ?? NO_OVERRIDES;
  }

  #ownCapacity(upstream: string): Capacity {
    const capacity = policyOf(this.loadPolicy(this.env)).upstreams.get(upstream)?.capacity;
    if (!capacity) throw new Error(`The policy gives the upstream ${upstream} no capacity`);
    return capacity;
  }

  /**
   * Puts the caller's capacity in force. The object cannot tell which of two policies is the newer,
   * so it follows each caller, with one scheduler that keeps its slots and queues throughout.
   */
  #adopt(upstream: string, callers: Capacity | undefined): InForce {
    const before = this.#inForce;
    const inPolicy = callers ?? before?.inPolicy ?? this.#ownCapacity(upstream);
    const version = JSON.stringify(inPolicy);
    if (before?.version === version) return before;

    const { capacity, isPaused } = this.#steering;
    const steered = overriddenCapacity(inPolicy, capacity);
    const scheduler = before?.scheduler ?? this.#openScheduler(upstream, steered);
    this.#inForce = { scheduler, inPolicy, version };
    if (before) scheduler.resize(steered, Date.now(), true);
    else scheduler.setHalted(isPaused, Date.now());
    this.#scheduleWake();
    return this.#inForce;
  }

  #openScheduler(upstream: string, capacity: Capacity): Scheduler {
    return new Scheduler(capacity, {
      limitChecker: this.#durableLimits.limitChecker,
      random: Math.random,
      savedBreaker: this.ctx.storage.kv.get<BreakerState>(BREAKER_KEY),
      saveBreaker: (state) => this.#saveBreaker(upstream, state),
    });
  }

  /** A probe that fails opens the breaker again, which is no news. */
  #saveBreaker(upstream: string, state: BreakerState): void {
    const before = this.ctx.storage.kv.get<BreakerState>(BREAKER_KEY)?.phase ?? "closed";
    this.#schema.put(BREAKER_KEY, state);
    if (state.phase === before) return;
    log("breaker", { upstream, outcome: state.phase });
    if (state.phase === "closed") return;
    reporter.raise(breakerAlert(upstream, Date.now()));
    reportSoon(this.env, (work) => this.ctx.waitUntil(work), OBJECT_DELAY_MS);
  }

  /** There is a timer only while something waits. */
  #scheduleWake(): void {
    const wakeMs = this.#inForce?.scheduler.nextWakeMs;
    if (wakeMs === this.#wakeMs) return;
    clearTimeout(this.#timer);
    this.#wakeMs = wakeMs;
    if (wakeMs === undefined) return;
    this.#timer = setTimeout(
      () => {
        this.#wakeMs = undefined;
        this.#inForce?.scheduler.tick(Date.now());
        this.#scheduleWake();
      },
      Math.max(1, wakeMs - Date.now()),
    );
  }
}
