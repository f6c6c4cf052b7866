import { ControlAllowance } from "../../core/limits/control-allowance.ts";
import { QuotaPressure } from "../../core/scheduler/quota.ts";
import { RetryBudget } from "../../core/scheduler/retry-budget.ts";
import { ShedCache } from "../../core/scheduler/shed-cache.ts";
import type { Upstream } from "../../policy/upstreams.ts";

/** What this isolate keeps about an upstream, where no object does. */
export interface LocalUpstream {
  /** These two serve an upstream that has no object. */
  readonly retryBudget: RetryBudget;
  readonly pressure: QuotaPressure;
  /** These two serve callers who have no tenant. */
  readonly sheds: ShedCache;
  readonly controls: ControlAllowance;
}

const known = new WeakMap<Upstream, LocalUpstream>();

export function localUpstream(upstream: Upstream): LocalUpstream {
  let local = known.get(upstream);
  if (!local) {
    local = {
      retryBudget: new RetryBudget(),
      pressure: new QuotaPressure(),
      sheds: new ShedCache(),
      controls: new ControlAllowance(),
    };
    known.set(upstream, local);
  }
  return local;
}
