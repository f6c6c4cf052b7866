import { mayBeRefunded, type Descriptor } from "../../core/limits/descriptor.ts";
import { EVERYONE, isAnonymous } from "../../lib/util/names.ts";
import type { PlanCatalog } from "../../policy/plan-catalog.ts";
import { askTenant, isOverloaded, onceMore, tenantObject } from "../../runtime/objects.ts";
import type { Acquired, DecisionMetadata, Granted, PermitStub } from "../../state/tenant/rpc.ts";
import type { Scope } from "../request/scope.ts";
import { recordBudgets, recordOverflowed, recordShadowed } from "../telemetry/request.ts";
import type { Telemetry } from "../telemetry/telemetry.ts";
import { settleById } from "./hold-calls.ts";
import { FREE_GRANT, STALE_PLAN, type Grant, type Limiter } from "./limiter.ts";

/** The pauses between the tries to end a hold that may not even exist. */
const LOST_GRANT_DELAYS_MS = [1000, 5000];

type Answer = Acquired<PermitStub> & DecisionMetadata & Partial<Disposable>;

/** Tells the object that the answer to a parked call has arrived. It rejects if its permit is gone. */
async function confirmed(answer: Answer): Promise<Answer> {
  if (answer.kind !== "admitted" || !answer.mustConfirm) return answer;
  try {
    if (await answer.permit?.confirm()) return answer;
    throw new Error("The tenant's object answered too late, and has taken its permit back");
  } catch (error) {
    answer[Symbol.dispose]?.();
    throw error;
  }
}

/** The grant for an answer of the object, whose permit goes when the request ends at the latest. */
export function grantOf(
  answer: Granted<PermitStub> & Partial<Disposable>,
  descriptor: Descriptor,
  telemetry: Telemetry,
  scope: Scope,
): Grant {
  const { tenant } = descriptor;
  const { readings: limits, delayMs, isExempt, ownsIds, jobCounts, holdId, outputCap } = answer;
  const { env } = telemetry;
  let { permit } = answer;
  let keptId: string | undefined;
  const dispose = scope.defer(() => {
    const carriesUsage =
      permit &&
      tenant !== EVERYONE &&
      scope.outcome !== undefined &&
      telemetry.usage.isQuiet(tenant);
    if (carriesUsage) scope.note({ permit });
    permit = undefined;
    // Disposing of the whole answer also ends the call, which would otherwise wait for the collector.
    // A scope counts its usage straight after its clean-ups, so a microtask's delay is enough for that.
    if (carriesUsage) queueMicrotask(() => answer[Symbol.dispose]?.());
    else answer[Symbol.dispose]?.();
  });
  return {
    kind: "granted",
    limits,
    delayMs,
    isExempt,
    ownsIds,
    limitsMessages: answer.limitsMessages,
    jobCounts,
    outputCap,
    hold:
      holdId === undefined
        ? undefined
        : {
            isInLedger: tenant !== EVERYONE,
            renew: (soFar) =>
              scope.waitUntil(onceMore(() => tenantObject(env, tenant).renewHold(holdId, soFar))),
            settle: (cost) => settleById(env, tenant, { id: holdId, cost }, scope, []),
          },
    get relay() {
      return permit;
    },
    async keep(terms) {
      const hasSlots = limits.some(({ meter }) => meter === "concurrent" || meter === "streams");
      if (!permit || (holdId === undefined && !hasSlots)) return [];
      keptId = terms.id;
      await permit.keep(terms);
      return [tenant];
    },
    release(meter) {
      const released = limits.some((it) => it.meter === meter) ? permit?.release(meter) : undefined;
      if (released) scope.waitUntil(released);
      return released;
    },
    settle(used, feedback, isAwaited, ending) {
      const id = holdId ?? keptId;
      const hold = id === undefined ? undefined : { ...ending, id };
      const isRefunded = used.requests !== undefined && (delayMs > 0 || mayBeRefunded(descriptor));
      const isCalled =
        hold || isAwaited || isRefunded || used.tokens !== undefined || feedback.refillFactor < 1;
      // A permit does not outlive a restart of its object, but the hold does.
      const byId = hold && (() => settleById(env, tenant, hold, scope));
      const settled =
        isCalled && permit
          ? permit
              .settle(used, feedback, hold)
              .then((uses) => recordBudgets(telemetry, scope, tenant, uses), byId)
          : byId?.();
      if (settled) scope.waitUntil(settled);
      dispose();
      return settled;
    },
  };
}

/** The limiter that asks the tenant's Durable Object. It throws if the object fails. */
export function objectLimiter(plans: PlanCatalog, telemetry: Telemetry): Limiter {
  const { env, tenants } = telemetry;
  return {
    async acquire({ kind, descriptor }, scope) {
      const { tenant, hold } = descriptor;
      const sent = kind === "recheck" ? { ...descriptor, calls: [], lane: undefined } : descriptor;
      const asking = askTenant<Answer>(env, plans, tenant, (stub, ref) =>
        kind === "stream" ? stub.acquireStream(sent, ref) : stub.acquire(sent, ref),
      )
        .then(confirmed)
        .catch((error: unknown) => {
          // The object may have stored the hold, and failed before it could say so.
          if (kind === "call" && hold && !isOverloaded(error))
            scope.waitUntil(settleById(env, tenant, { id: hold.id }, scope, LOST_GRANT_DELAYS_MS));
          throw error;
        });
      // The runtime drops a request whose client has left. Its hold, and the permit of a parked call,
      // would then be left to expire.
      if (kind === "call") scope.cancellation.onCancel(() => scope.waitUntil(asking));
      const answer = await asking;
      if (kind === "recheck") return answer.kind === "denied" ? answer : FREE_GRANT;

      const plan = plans.plan(descriptor.plan);
      if (kind === "call") {
        tenants.setDebug(tenant, answer.debugForMs, Date.now());
        scope.note({ isKeyConfirmed: answer.kind !== "denied" || answer.code === "suspended" });
        recordBudgets(telemetry, scope, tenant, answer.budgets);
        recordOverflowed(scope, plan, answer.overflowed);
      }
      if (answer.kind === "reassigned") {
        tenants.setPlan(tenant, answer.assignedPlan);
        if (answer.keyTeam !== undefined) tenants.setKeyTeam(descriptor.key ?? "", answer.keyTeam);
        return STALE_PLAN;
      }
      if (answer.kind !== "admitted") return answer;
      recordShadowed(scope, plan, answer.shadowed);
      return grantOf(answer, descriptor, telemetry, scope);
    },

    async isPlanStale({ tenant, plan, basePlan }) {
      if (isAnonymous(tenant)) return false;
      const assigned = await askTenant(env, plans, tenant, (stub, ref) =>
        stub.assignedPlan(ref),
      ).catch(() => plan);
      const isStale = (assigned ?? basePlan) !== plan;
      if (isStale) tenants.setPlan(tenant, assigned);
      return isStale;
    },
  };
}
