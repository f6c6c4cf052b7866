import { shown } from "../core/cost/money.ts";
import type { RateLimit } from "../core/limits/limit.ts";
import type { JsonRecord } from "../lib/util/json.ts";
import { compileRate, type PlanLimit } from "./plans.ts";
import { writeRate } from "./write-rate.ts";

function writeRateKeys(limit: PlanLimit & RateLimit): JsonRecord {
  const { meter, rate, topUp = 0 } = limit;
  const { algorithm, amount, capacity, delayMsMax } = rate;
  const burst = capacity === amount ? undefined : shown(capacity, meter);
  const waitText = delayMsMax % 1000 === 0 ? `${delayMsMax / 1000}s` : `${delayMsMax}ms`;
  return {
    [meter]: writeRate({ ...limit, rate: { ...rate, amount: amount - topUp } }),
    algorithm: compileRate({ burst }, rate).algorithm === algorithm ? undefined : algorithm,
    burst,
    wait: algorithm === "leaky-bucket" ? waitText : undefined,
  };
}

/** A limit as the policy would write it, without its top-ups. Reading that gives the same limit again. */
export function writeLimit(limit: PlanLimit): JsonRecord {
  const { per, when, shadow, overflow } = limit;
  const keys = {
    ...("rate" in limit ? writeRateKeys(limit) : { [limit.meter]: limit.slots }),
    per: per.length > 0 ? per : undefined,
    when: Object.keys(when).length > 0 ? when : undefined,
    mode: shadow ? "shadow" : undefined,
    overflow,
  };
  return Object.fromEntries(Object.entries(keys).filter(([, value]) => value !== undefined));
}
