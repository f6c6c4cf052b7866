import type { Descriptor } from "../../core/limits/descriptor.ts";
import type { LeaseEnd } from "../../core/limits/lease.ts";
import type { Refused } from "../../core/limits/limit-checker.ts";
import type { PlanCatalog } from "../../policy/plan-catalog.ts";
import { askTenant, onceMore, tenantObject } from "../../runtime/objects.ts";
import type { Granted, Leased, PermitStub, ScopedAsk } from "../../state/tenant/rpc.ts";
import type { Scope } from "../request/scope.ts";
import { recordBudgets } from "../telemetry/request.ts";
import type { Telemetry } from "../telemetry/telemetry.ts";
import type { Grant } from "./limiter.ts";
import { grantOf } from "./object-limiter.ts";

/** The calls to the object that leases come from. Each rejects if the object fails. */
export interface LeaseCalls {
  lease(descriptor: Descriptor, ask: ScopedAsk, scope: Scope): Promise<Leased>;
  end(descriptor: Descriptor, end: LeaseEnd, scope: Scope): Promise<void>;
  refund(descriptor: Descriptor, ageMs: number): Promise<void>;
  adopt(descriptor: Descriptor, leaseId: string, scope: Scope): Promise<Grant | Refused>;
}

/** Leases from the tenant's Durable Object. */
export function tenantLeaseCalls(plans: PlanCatalog, telemetry: Telemetry): LeaseCalls {
  const { env } = telemetry;
  return {
    async lease(descriptor, ask, scope) {
      const { tenant } = descriptor;
      const answer = await askTenant<Leased>(env, plans, tenant, (stub, ref) =>
        stub.lease(descriptor, ask, ref),
      );
      recordBudgets(telemetry, scope, tenant, answer.budgets);
      return answer;
    },

    async end({ tenant }, end, scope) {
      const budgets = await onceMore(() => tenantObject(env, tenant).endLease(end));
      recordBudgets(telemetry, scope, tenant, budgets);
    },

    refund: (descriptor, ageMs) =>
      askTenant<void>(env, plans, descriptor.tenant, (stub, ref) =>
        stub.refundUse(descriptor, ageMs, ref),
      ),

    async adopt(descriptor, leaseId, scope) {
      const answer = await askTenant<Granted<PermitStub> | Refused>(
        env,
        plans,
        descriptor.tenant,
        (stub, ref) => stub.adopt(descriptor, leaseId, ref),
      );
      return answer.kind === "refused" ? answer : grantOf(answer, descriptor, telemetry, scope);
    },
  };
}
