import { QuotaPressure } from "../capacity/quota.ts";
import { RetryBudget } from "../capacity/retry-budget.ts";
import type { Upstream } from "../policy/upstreams.ts";
import { ShedMemory } from "../upstream/shed-memory.ts";

/** What this isolate keeps about an upstream, where no object does. */
export interface LocalUpstream {
  /** These two serve an upstream that has no object. */
  readonly retryBudget: RetryBudget;
  readonly pressure: QuotaPressure;
  /** This serves callers who have no tenant. */
  readonly sheds: ShedMemory;
}

const known = new WeakMap<Upstream, LocalUpstream>();

export function localUpstream(upstream: Upstream): LocalUpstream {
  let local = known.get(upstream);
  if (!local) {
    local = {
      retryBudget: new RetryBudget(),
      pressure: new QuotaPressure(),
      sheds: new ShedMemory(),
    };
    known.set(upstream, local);
  }
  return local;
}
