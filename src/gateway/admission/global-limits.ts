import { isControl } from "../../core/limits/control.ts";
import type { Descriptor } from "../../core/limits/descriptor.ts";
import type { Refused } from "../../core/limits/limit-checker.ts";
import type { Repeatable } from "../../core/limits/refusal-cache.ts";
import { ADMISSION } from "../../core/metrics/catalog.ts";
import { setBounded } from "../../lib/util/bounded-map.ts";
import type { PlanCatalog } from "../../policy/plan-catalog.ts";
import { metrics } from "../../runtime/reporter.ts";
import { TENANTS_MAX } from "../../runtime/tenant-cache.ts";
import type { Scope } from "../request/scope.ts";
import { compileGlobalRequest } from "./global-request.ts";
import { JointGrant } from "./joint-grant.ts";
import {
  refund,
  type Grant,
  type LimitAnswer,
  type Limiter,
  type LimitRequest,
  type Overloaded,
} from "./limiter.ts";

/** How long a caller that its own limits have admitted may be refused without asking them again. */
const VOUCHED_MS = 1000;

const callerOf = ({ tenant, plan, keyHash }: Descriptor): string => `${tenant} ${plan} ${keyHash}`;

/** Waits for the second answer. The first grant is refunded unless that is a grant too, also if the client leaves. */
async function orRefund(
  first: Grant,
  second: Promise<LimitAnswer>,
  scope: Scope,
): Promise<LimitAnswer> {
  let isPending = true;
  scope.defer(() => void (isPending && refund(first)));
  const answer = await second;
  isPending = false;
  if (answer.kind !== "granted") await refund(first);
  return answer;
}

/**
 * Wraps the tenants' limiter so that a call must pass `[limits]` too, which `global` decides.
 *
 * The tenant's limits go first, so that what they refuse takes nothing from everyone. `[limits]`
 * goes first where the Worker knows that no tenant's object need be asked: the tenant's lease has
 * room, or `[limits]` is refusing a flood.
 */
export function withGlobalLimits(own: Limiter, global: Limiter, plans: PlanCatalog): Limiter {
  const globalRequestOf = compileGlobalRequest(plans);
  /** When each caller was last admitted by its own limits, only to be refused by `[limits]`. */
  const vouchedAtMs = new Map<string, number>();

  function isFlood({ descriptor }: LimitRequest, shared: LimitRequest): boolean {
    // Only the tenant's object knows whether a control message is exempt.
    if (vouchedAtMs.size === 0 || descriptor.calls.some(isControl)) return false;
    const ageMs = Date.now() - (vouchedAtMs.get(callerOf(descriptor)) ?? -Infinity);
    return Math.abs(ageMs) < VOUCHED_MS && global.foresee?.(shared) === "refused";
  }

  async function globalFirst(
    request: LimitRequest,
    shared: LimitRequest,
    scope: Scope,
  ): Promise<LimitAnswer> {
    const first = await global.acquire(shared, scope);
    if (first.kind !== "granted") return first.kind === "refused" ? overloaded(first) : first;
    const second = await orRefund(first, own.acquire(request, scope), scope);
    return second.kind === "granted" ? new JointGrant(second, first) : second;
  }

  async function ownFirst(
    request: LimitRequest,
    asked: LimitRequest,
    scope: Scope,
  ): Promise<LimitAnswer> {
    const descriptor = { ...request.descriptor, isRefundable: true };
    const first = await own.acquire({ ...request, descriptor }, scope);
    if (first.kind !== "granted" || first.isExempt) return first;
    const { outputCap } = first;
    const shared = (outputCap !== undefined && globalRequestOf(request, outputCap)) || asked;
    const second = await orRefund(first, global.acquire(shared, scope), scope);
    if (second.kind === "granted") return new JointGrant(first, second);
    if (second.kind !== "refused") return second;
    setBounded(vouchedAtMs, callerOf(descriptor), Date.now(), TENANTS_MAX);
    return overloaded(second);
  }

  return {
    ...own,
    foresee: undefined,
    acquire(request, scope) {
      const shared = request.kind === "call" && globalRequestOf(request);
      if (!shared) return own.acquire(request, scope);
      return own.foresee?.(request) === "granted" || isFlood(request, shared)
        ? globalFirst(request, shared, scope)
        : ownFirst(request, shared, scope);
    },
  };
}

function overloaded({ violations, refusesAgain }: Refused & Repeatable): Overloaded {
  return { kind: "overloaded", violations, refusesAgain };
}

/** Wraps the limiter of `[limits]` so that its refusals are counted, the repeated ones too. */
export function withRefusalCount(inner: Limiter): Limiter {
  function counted(answer: LimitAnswer): LimitAnswer {
    if (answer.kind !== "refused") return answer;
    const { violations, refusesAgain } = answer;
    const count = (): void => metrics.add(ADMISSION.globalRefusals, [violations[0].name]);
    count();
    if (!refusesAgain) return answer;
    return {
      ...answer,
      refusesAgain(nowMs) {
        const isRefused = refusesAgain(nowMs);
        if (isRefused) count();
        return isRefused;
      },
    };
  }
  return { ...inner, acquire: (request, scope) => inner.acquire(request, scope).then(counted) };
}
