import { ControlAllowance } from "../../core/limits/control-allowance.ts";
import {
  areAllExempt,
  noteAdmitted,
  noteUnsent,
  withExemptions,
} from "../../core/limits/control.ts";
import type { Descriptor } from "../../core/limits/descriptor.ts";
import { ShedCache } from "../../core/scheduler/shed-cache.ts";
import type { Shed } from "../../core/scheduler/types.ts";
import { FREE_GRANT, type Grant, type Limiter } from "./limiter.ts";

/**
 * Wraps a limiter so that callers without a tenant reach no object. They have no limits, but the
 * Worker protects the upstream's object from them as a tenant's object would.
 */
export function withTenantless(inner: Limiter): Limiter {
  const sheds = new ShedCache();
  const allowances = new Map<string, ControlAllowance>();

  function admit({ lane: queueKey, calls: asked }: Descriptor): Grant | Shed {
    if (queueKey === undefined) return FREE_GRANT;
    // All classes of an upstream share one allowance.
    const [upstream = ""] = queueKey.split("/");
    const allowance = allowances.get(upstream) ?? new ControlAllowance();
    allowances.set(upstream, allowance);
    const calls = withExemptions(asked, allowance, Date.now());
    const isExempt = areAllExempt(calls);
    const shed = isExempt ? undefined : sheds.get(queueKey, Date.now(), false, calls[0]?.model);
    if (shed) return shed;
    noteAdmitted(calls, allowance);
    const settle: Grant["settle"] = (used, feedback) => {
      if (used.requests === 0) noteUnsent(calls, allowance);
      if (feedback.shed) sheds.set(queueKey, feedback.shed, Date.now());
      return undefined;
    };
    return { ...FREE_GRANT, isExempt, settle };
  }

  return {
    ...inner,
    foresee: (request) => (request.hasTenant ? inner.foresee?.(request) : undefined),
    acquire: (request, scope) =>
      request.hasTenant
        ? inner.acquire(request, scope)
        : Promise.resolve(request.kind === "call" ? admit(request.descriptor) : FREE_GRANT),
  };
}
