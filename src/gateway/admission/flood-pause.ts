import type { Descriptor } from "../../core/limits/descriptor.ts";
import type { Refused } from "../../core/limits/limit-checker.ts";
import { setBounded } from "../../lib/util/bounded-map.ts";
import { limitCostsOf, reservedBy } from "../../policy/limit-costs.ts";
import type { PlanCatalog } from "../../policy/plan-catalog.ts";
import type { Limiter } from "./limiter.ts";

/** So many refusals, each within a second of the last, are a flood. */
export const FLOOD_REFUSALS = 20;
const FLOOD_GAP_MS = 1000;
export const FLOOD_PAUSE_MS = 100;
const FLOODS_MAX = 256;

interface Flood {
  readonly refusals: number;
  readonly refused: Refused;
  readonly refusedAtMs: number;
  readonly reserved: ReturnType<typeof reservedBy>;
  /** How many of this isolate's requests had ended by then. */
  readonly endings: number;
}

/**
 * Wraps the limiter of an object that all tenants share, so that a flood against its slots or budgets
 * seldom reaches it. The refusal cache leaves those out, as the end of any call may make room. So a
 * refusal is repeated only briefly, to requests that are no smaller, and until one ends in this isolate.
 */
export function withFloodPause(inner: Limiter, plans: PlanCatalog): Limiter {
  const floods = new Map<string, Flood>();
  let endings = 0;

  function keyOf(descriptor: Descriptor): string {
    const met = limitCostsOf(plans.plan(descriptor.plan), descriptor);
    const { cost, calls, isSubmission } = descriptor;
    const isPriced = reservedBy(descriptor).spend < Infinity;
    const partitions = met.map(({ limit, partition }) => limit.name + partition);
    return JSON.stringify([cost, calls.length, isSubmission, isPriced, partitions]);
  }

  function pausedRefusal(descriptor: Descriptor): Refused | undefined {
    const flood = floods.size === 0 ? undefined : floods.get(keyOf(descriptor));
    if (!flood || flood.refusals < FLOOD_REFUSALS || flood.endings !== endings) return undefined;
    const { tokens, spend } = reservedBy(descriptor);
    const isNoSmaller = tokens >= flood.reserved.tokens && spend >= flood.reserved.spend;
    const isRecent = Math.abs(Date.now() - flood.refusedAtMs) < FLOOD_PAUSE_MS;
    return isNoSmaller && isRecent ? flood.refused : undefined;
  }

  function noteRefusal(descriptor: Descriptor, refused: Refused): void {
    const [key, refusedAtMs] = [keyOf(descriptor), Date.now()];
    const last = floods.get(key);
    const refusals = last && refusedAtMs - last.refusedAtMs < FLOOD_GAP_MS ? last.refusals + 1 : 1;
    const flood = { refusals, refused, refusedAtMs, reserved: reservedBy(descriptor), endings };
    setBounded(floods, key, flood, FLOODS_MAX);
  }

  return {
    ...inner,
    foresee: ({ descriptor }) => pausedRefusal(descriptor) && "refused",
    async acquire(request, scope) {
      const paused = pausedRefusal(request.descriptor);
      if (paused) return paused;
      const answer = await inner.acquire(request, scope);
      if (answer.kind === "granted") scope.defer(() => endings++);
      // The refusal cache and rations see to `requests` limits.
      if (answer.kind === "refused" && answer.violations.every((it) => it.meter !== "requests"))
        noteRefusal(request.descriptor, answer);
      return answer;
    },
  };
}
