import { DurableObject } from "cloudflare:workers";
import type { KeepTerms } from "../src/core/limits/hold.ts";
import type { Capacity, Closing, SlotRequest } from "../src/core/scheduler/types.ts";
import { policyOf, type PolicyLoader } from "../src/policy/load.ts";
import type { Env } from "../src/runtime/env.ts";
import { OBJECT_DELAY_MS, reportSoon } from "../src/runtime/monitor.ts";
import { reporter } from "../src/runtime/reporter.ts";
import { breakerAlert } from "../src/state/monitor/alert.ts";
import { AuditLog, CREATE_AUDIT, type AuditEntry } from "../src/state/storage/audit-log.ts";
import { CREATE_COUNTERS } from "../src/state/storage/counter-table.ts";
import { UpstreamController } from "../src/state/upstream/controller.ts";
import { CREATE_BUDGET_HOLDS } from "../src/state/upstream/hold-table.ts";
import { CREATE_KEPT_TICKETS } from "../src/state/upstream/kept-tickets.ts";
import type { OverridesChange } from "../src/state/upstream/overrides.ts";
import type {
  Arrival,
  KeptEnding,
  TicketRpc,
  UpstreamRpc,
  UpstreamState,
} from "../src/state/upstream/rpc.ts";
import { DurableLimits } from "./durable-limits.ts";
import { PLATFORM } from "./platform.ts";
import { Schema } from "./schema.ts";

const MIGRATIONS = [CREATE_COUNTERS, CREATE_AUDIT, CREATE_BUDGET_HOLDS, CREATE_KEPT_TICKETS];

/** The Durable Object of one upstream, which all tenants share. Its rules are in `UpstreamController`. */
export abstract class Upstream extends DurableObject<Env> implements UpstreamRpc {
  protected abstract readonly loadPolicy: PolicyLoader;
  readonly #schema = new Schema(this.ctx.storage, MIGRATIONS, (reason) => this.ctx.abort(reason));
  readonly #durableLimits = new DurableLimits(this.ctx.storage, this.#schema);
  readonly #controller: UpstreamController = new UpstreamController(this.#schema, {
    ...PLATFORM,
    limitChecker: this.#durableLimits.limitChecker,
    ownCapacity: (name) => policyOf(this.loadPolicy(this.env)).upstreams.get(name)?.capacity,
    wakeAt: (atMs) => this.#wakeAt(atMs),
    onBreakerOpen: (name) => {
      reporter.raise(breakerAlert(name, Date.now()));
      reportSoon(this.env, (work) => this.ctx.waitUntil(work), OBJECT_DELAY_MS);
    },
  });
  #timer: ReturnType<typeof setTimeout> | null = null;
  #wakeMs: number | undefined;

  acquire(upstream: string, request: SlotRequest, callers?: Capacity): Arrival<TicketRpc> {
    return this.#controller.acquire(upstream, request, callers);
  }

  settleHold(upstream: string, id: string, closing: Closing, callers?: Capacity): void {
    this.#controller.settleHold(upstream, id, closing, callers);
  }

  renewKept(upstream: string, terms: KeepTerms, callers?: Capacity): boolean {
    return this.#controller.renewKept(upstream, terms, callers);
  }

  settleKept(upstream: string, id: string, ending: KeptEnding, callers?: Capacity): boolean {
    return this.#controller.settleKept(upstream, id, ending, callers);
  }

  inspect(upstream: string, callers?: Capacity): UpstreamState {
    return this.#controller.inspect(upstream, callers);
  }

  steer(upstream: string, change: OverridesChange, callers?: Capacity): UpstreamState {
    return this.#controller.override(upstream, change, callers);
  }

  listAudit(limit: number, beforeId?: number): AuditEntry[] {
    return new AuditLog(this.#schema).list(limit, beforeId);
  }

  override alarm(): void {
    this.#durableLimits.sweep();
  }

  /** Sets the object's one timer, or clears it when nothing waits. */
  #wakeAt(atMs: number | undefined): void {
    if (atMs === this.#wakeMs) return;
    clearTimeout(this.#timer);
    this.#wakeMs = atMs;
    const tick = (): void => {
      this.#wakeMs = undefined;
      this.#controller.tick();
    };
    if (atMs !== undefined) this.#timer = setTimeout(tick, Math.max(1, atMs - Date.now()));
  }
}
