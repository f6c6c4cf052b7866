import { QuotaPressure } from "../capacity/quota.ts";
import { RetryBudget } from "../capacity/retry-budget.ts";
import { ControlAllowance } from "../limits/control-allowance.ts";
import type { Upstream } from "../policy/upstreams.ts";
import { ShedMemory } from "../upstream/shed-memory.ts";

/** What this isolate keeps about an upstream, where no object does. */
export interface LocalUpstream {
  /** These two serve an upstream that has no object. */
  readonly retryBudget: RetryBudget;
  readonly pressure: QuotaPressure;
  /** These two serve callers who have no tenant. */
  readonly sheds: ShedMemory;
  readonly controls: ControlAllowance;
}

const known = new WeakMap<Upstream, LocalUpstream>();

export function localUpstream(upstream: Upstream): LocalUpstream {
  let local = known.get(upstream);
  if (!local) {
    local = {
      retryBudget: new RetryBudget(),
      pressure: new QuotaPressure(),
      sheds: new ShedMemory(),
      controls: new ControlAllowance(),
    };
    known.set(upstream, local);
  }
  return local;
}
