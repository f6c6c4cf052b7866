import { DurableObject } from "cloudflare:workers";
import type { ChargedCost } from "../src/core/cost/charge.ts";
import type { Descriptor, Subject } from "../src/core/limits/descriptor.ts";
import type { KeepTerms } from "../src/core/limits/hold.ts";
import type { LeaseEnd } from "../src/core/limits/lease.ts";
import { streamBudget } from "../src/core/streams/budget.ts";
import type { PolicyLoader } from "../src/policy/load.ts";
import type { PlanCatalog } from "../src/policy/plan-catalog.ts";
import type { Env } from "../src/runtime/env.ts";
import { openAdmin, operatorOf } from "../src/state/tenant/open-admin.ts";
import { callersPlans } from "../src/state/tenant/callers-plans.ts";
import { keyNamer } from "../src/state/tenant/key-names.ts";
import { TenantLimiter } from "../src/state/tenant/limiter.ts";
import {
  PLANS_UNKNOWN,
  type ByPlans,
  type HoldSettlement,
  type PlansRef,
  type Purpose,
  type ScopedAsk,
  type TenantRpc,
} from "../src/state/tenant/rpc.ts";
import { readReport } from "../src/state/usage/report.ts";
import type {
  ChargeQuery,
  ChargeReading,
  UsageBatch,
  UsageQuery,
  UsageReading,
} from "../src/state/usage/rpc.ts";
import { PLATFORM } from "./platform.ts";
import { TenantState } from "./tenant-state.ts";

type Reply<Method extends keyof TenantRpc> = ReturnType<TenantRpc[Method]>;

/** The Durable Object of one tenant. Its rules are in `TenantLimiter` and `TenantAdmin`. */
export abstract class Tenant extends DurableObject<Env> implements TenantRpc {
  protected abstract readonly loadPolicy: PolicyLoader;
  readonly #state = new TenantState(this.ctx, this.env);
  readonly #limiter = new TenantLimiter(this.#state, PLATFORM);

  constructor(ctx: DurableObjectState, env: Env) {
    super(ctx, env);
    // An earlier instance in this isolate may have been aborted with its buffers still counted.
    if (ctx.id.name !== undefined) streamBudget.reset(ctx.id.name);
  }

  acquire(descriptor: Descriptor, ref?: PlansRef): Reply<"acquire"> {
    if (descriptor.calls.length === 0) return this.#limiter.confirm(descriptor);
    // A Worker of 0.1 sends no `ref`, and would not confirm the permit of a parked call.
    const mayPark = ref !== undefined;
    return this.#byPlans(ref, (plans) => this.#limiter.acquire(plans, descriptor, mayPark));
  }

  acquireStream(descriptor: Descriptor, ref?: PlansRef): Reply<"acquireStream"> {
    return this.#byPlans(ref, (plans) => this.#limiter.acquireStream(plans, descriptor));
  }

  lease(descriptor: Descriptor, ask: ScopedAsk, ref?: PlansRef): Reply<"lease"> {
    return this.#byPlans(ref, (plans) => this.#limiter.lease(plans, descriptor, ask));
  }

  endLease(end: LeaseEnd): Reply<"endLease"> {
    return this.#limiter.endLease(end);
  }

  refundUse(descriptor: Descriptor, ageMs: number, ref?: PlansRef): Reply<"refundUse"> {
    return this.#byPlans(ref, (plans) => this.#limiter.refundUse(plans, descriptor, ageMs));
  }

  adopt(descriptor: Descriptor, leaseId: string, ref?: PlansRef): Reply<"adopt"> {
    return this.#byPlans(ref, (plans) => this.#limiter.adopt(plans, descriptor, leaseId));
  }

  renewHold(id: string, soFar: ChargedCost): void {
    this.#state.holds.renew(id, soFar, Date.now());
  }

  settleHold(settlement: HoldSettlement): void {
    this.#limiter.settleHold(settlement);
  }

  renewKept(terms: KeepTerms): Reply<"renewKept"> {
    return this.#limiter.renewKept(terms);
  }

  settleKept(settlement: HoldSettlement): Reply<"settleKept"> {
    return this.#limiter.settleKept(settlement);
  }

  assignedPlan(ref?: PlansRef): Reply<"assignedPlan"> {
    return this.#byPlans(ref, (plans) => this.#state.settingsStore.assignedPlan(plans));
  }

  enter(subject: Subject, actor: string, purpose: Purpose, ref?: PlansRef): Reply<"enter"> {
    return this.#byPlans(ref, (plans) => {
      const refusal = this.#limiter.takeApiCall(subject, purpose);
      return refusal ?? openAdmin(this.#state, PLATFORM, { plans, subject, actor });
    });
  }

  enterAsOperator(tenant: string, ref?: PlansRef, actor?: string): Reply<"enterAsOperator"> {
    return this.#byPlans(ref, (plans) =>
      openAdmin(this.#state, PLATFORM, operatorOf(this.#state, plans, tenant, actor)),
    );
  }

  recordUsage(batch: UsageBatch): Promise<void> {
    return this.#state.recordUsage(batch);
  }

  readUsage(query: UsageQuery): UsageReading {
    this.#state.holds.expire(Date.now());
    return readReport(this.#state, query, Date.now(), keyNamer(this.#state));
  }

  readCharges(query: ChargeQuery): ChargeReading {
    this.#state.holds.expire(Date.now());
    const { charges, stoppedAt } = this.#state.ledger.list(query, Date.now());
    const nameKey = keyNamer(this.#state);
    return { charges: charges.map((it) => ({ ...it, keyName: nameKey(it.key) })), stoppedAt };
  }

  override alarm(): Promise<void> {
    return this.#state.sweep();
  }

  /** Answers by the calling Worker's plans, or asks the Worker to send them. */
  #byPlans<Answer>(ref: PlansRef | undefined, ask: (by: PlanCatalog) => Answer): ByPlans<Answer> {
    this.#state.holds.expire(Date.now());
    this.#state.leases.expire(Date.now());
    const plans = callersPlans(this.loadPolicy(this.env), ref);
    return plans ? ask(plans) : PLANS_UNKNOWN;
  }
}
