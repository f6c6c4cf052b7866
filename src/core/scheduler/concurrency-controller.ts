import { setBounded } from "../../lib/util/bounded-map.ts";
import type { AnsweredCall } from "./adaptive-limit.ts";
import { LatencyTrend } from "./latency-trend.ts";
import { HELD_TENANTS_MAX, QUORUM } from "./quorum.ts";
import { RecentNames } from "./recent-names.ts";
import type { SlotPool } from "./slot-pool.ts";
import { TenantThrottle } from "./throttle.ts";
import type { Capacity, Outcome, SlotRequest } from "./types.ts";

/** The share of the limit in use below which slowness is unlikely to be of the gateway's making. */
const LOADED_SHARE = 0.5;

/**
 * How much of its ceiling an upstream is given now. A 429, a 503 or a time-out throttles the tenant
 * that met it, and everyone once a quorum of tenants has.
 */
export class ConcurrencyController {
  readonly #pool: SlotPool;
  readonly #shared = new TenantThrottle();
  readonly #byTenant = new Map<string, TenantThrottle>();
  readonly #latency = new LatencyTrend();
  /** The tenants that were refused since the last success, each with the model that it asked for. */
  readonly #refused = new Map<string, string | undefined>();
  readonly #recentTenants = new RecentNames();
  readonly #servedModels = new RecentNames();
  #adapts = false;
  #pauses = false;
  #epoch = 0;

  constructor(capacity: Capacity, pool: SlotPool) {
    this.#pool = pool;
    this.resize(capacity);
  }

  resize({ isAdaptive, slots, rates, classes }: Capacity): void {
    this.#adapts = isAdaptive && slots !== undefined;
    // An upstream with only a breaker has asked for no pacing, so its 429s just pass.
    this.#pauses = isAdaptive && (slots !== undefined || rates.length + classes.length > 0);
  }

  /** A count that rises whenever a limit may have been cut. */
  get epoch(): number {
    return this.#epoch;
  }

  /**
   * The limit on slots for all calls together. A lone tenant's limit is the upstream's, so that its
   * classes share it out.
   */
  limit(nowMs: number): number {
    const shared = this.#limitOf(this.#shared, nowMs);
    const lone = this.#loneTenant(nowMs);
    return lone === undefined ? shared : Math.min(shared, this.#tenantsLimit(lone, nowMs));
  }

  /** The limit on slots for one tenant's calls, where `limit` does not already see to that. */
  ownLimit(tenant: string, nowMs: number): number {
    if (!this.#byTenant.has(tenant) || tenant === this.#loneTenant(nowMs)) return Infinity;
    const limit = this.#tenantsLimit(tenant, nowMs);
    return limit < this.#pool.ceiling ? limit : Infinity;
  }

  pauseMs({ tenant, model }: SlotRequest, nowMs: number): number {
    if (!this.#pauses) return 0;
    const ownMs = this.#byTenant.get(tenant)?.pauseMs(model, nowMs) ?? 0;
    return Math.max(ownMs, this.#shared.pauseMs(model, nowMs));
  }

  /** When a ramp will next let more through: everyone's, or also this tenant's. */
  nextStepMs(nowMs: number, tenant = this.#loneTenant(nowMs)): number {
    const own = tenant === undefined ? undefined : this.#byTenant.get(tenant);
    return Math.min(this.#shared.ramp.nextStepMs(nowMs), own?.ramp.nextStepMs(nowMs) ?? Infinity);
  }

  advance(nowMs: number): void {
    this.#shared.adaptive.forgetIfIdle(this.#pool.used, nowMs);
  }

  noteArrival(tenant: string, nowMs: number): void {
    this.#recentTenants.note(tenant, nowMs);
  }

  /** Starts a ramp after a circuit has closed: that of the tenant, or without one that of all. */
  startRamp(nowMs: number, tenant?: string): void {
    if (tenant !== undefined)
      return this.#throttleOf(tenant).startRamp(this.#pool.usedByTenant(tenant), nowMs);
    this.#byTenant.clear();
    this.#shared.startRamp(this.#pool.used, nowMs);
  }

  /** Adapts the limits to a call's outcome. `epoch` is the one in which the call was granted. */
  note(request: SlotRequest, outcome: Outcome, epoch: number, nowMs: number): void {
    const { kind, firstByteMs, retryAfterMs } = outcome;
    const { ceiling } = this.#pool;
    const call = { slots: request.slots, epoch, nextEpoch: this.#epoch + 1, ceiling };
    if (kind === "throttled" || kind === "overloaded")
      return this.#noteRefusal(request, call, retryAfterMs, nowMs);
    if (kind !== "served") return;

    if (this.#refused.size > 0) this.#refused.clear();
    if (request.model !== undefined) this.#servedModels.note(request.model, nowMs);
    if (this.#adapts && firstByteMs !== undefined)
      this.#noteLatency(request.tenant, call, firstByteMs, nowMs);
    for (const throttle of [this.#shared, this.#byTenant.get(request.tenant)]) {
      throttle?.ramp.noteSuccess(request.slots);
      throttle?.adaptive.noteSuccess(call, nowMs);
    }
  }

  #noteRefusal(
    request: SlotRequest,
    call: AnsweredCall,
    askedMs: number | undefined,
    nowMs: number,
  ): void {
    if (!this.#pauses) return;
    const { tenant, model } = request;
    this.#epoch++;
    const own = this.#throttleOf(tenant);
    if (this.#adapts) own.adaptive.noteRefusal(call, nowMs);
    if (askedMs) own.pause(model, askedMs, nowMs);

    this.#refused.set(tenant, model);
    if (this.#refused.size < QUORUM) return;
    // Providers limit each model apart, so refusals for one say nothing of another.
    const common = [...this.#refused.values()].every((it) => it === model) ? model : undefined;
    this.#refused.clear();
    if (askedMs) this.#shared.pause(common, askedMs, nowMs);
    const othersServe = common !== undefined && this.#servedModels.hasOtherThan(common, nowMs);
    if (this.#adapts && !othersServe) this.#shared.adaptive.noteRefusal(call, nowMs);
  }

  #noteLatency(tenant: string, call: AnsweredCall, firstByteMs: number, nowMs: number): void {
    const throttles = [this.#shared, this.#byTenant.get(tenant)];
    if (throttles.some((it) => it?.adaptive.counts(call) === false)) return;
    const slowed = this.#latency.note(tenant, firstByteMs);
    if (slowed.length === 0 || this.#pool.used < this.limit(nowMs) * LOADED_SHARE) return;
    this.#epoch++;
    const blamed =
      slowed.length >= QUORUM ? [this.#shared] : slowed.map((it) => this.#throttleOf(it));
    for (const { adaptive } of blamed) adaptive.noteSlowness(call, nowMs);
  }

  #loneTenant(nowMs: number): string | undefined {
    const tenant = this.#recentTenants.latest;
    if (tenant === undefined || this.#recentTenants.hasOtherThan(tenant, nowMs)) return undefined;
    return this.#pool.usedByTenant(tenant) === this.#pool.used ? tenant : undefined;
  }

  #tenantsLimit(tenant: string, nowMs: number): number {
    const own = this.#byTenant.get(tenant);
    own?.adaptive.forgetIfIdle(this.#pool.usedByTenant(tenant), nowMs);
    return own ? this.#limitOf(own, nowMs) : Infinity;
  }

  #limitOf({ adaptive, ramp }: TenantThrottle, nowMs: number): number {
    const ramped = ramp.limit(this.#pool.ceiling, nowMs);
    return this.#adapts ? Math.min(adaptive.limit, ramped) : ramped;
  }

  #throttleOf(tenant: string): TenantThrottle {
    const throttle = this.#byTenant.get(tenant) ?? new TenantThrottle();
    setBounded(this.#byTenant, tenant, throttle, HELD_TENANTS_MAX);
    return throttle;
  }
}
