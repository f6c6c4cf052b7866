import { CALL_METERS, type CallMeter } from "../../core/limits/limit.ts";
import type { Capacity } from "../../core/scheduler/types.ts";
import type { Issue } from "../../policy/issue.ts";
import { parseRate, parseSpendRate } from "../../policy/units.ts";
import { compileCapacityRate } from "../../policy/upstreams.ts";
import { writeRate } from "../../policy/write-rate.ts";

const MEMBERS = [...CALL_METERS, "concurrent"] as const;

/** The members of an upstream's `capacity` that the operator can change, as a policy writes them. */
export type WrittenCapacity = Partial<Record<CallMeter, string>> & { concurrent?: number };

/** What the operator has laid over the policy for one upstream. */
export interface UpstreamOverrides {
  readonly isPaused: boolean;
  readonly capacity: WrittenCapacity;
}

export const NO_OVERRIDES: UpstreamOverrides = { isPaused: false, capacity: {} };

/** A change to the overrides. What is absent stays, and null goes back to the policy. */
export interface OverridesChange {
  readonly isPaused?: boolean;
  readonly capacity?: { [Member in keyof WrittenCapacity]?: WrittenCapacity[Member] | null } | null;
  readonly resetsBreaker?: boolean;
}

function reservedSlotsOf({ classes }: Capacity): number {
  return classes.reduce((sum, { reservedSlots }) => sum + reservedSlots, 0);
}

export function checkChange(policy: Capacity, { capacity }: OverridesChange): Issue | undefined {
  const reserved = reservedSlotsOf(policy);
  if ((capacity?.concurrent ?? reserved) >= reserved) return undefined;
  return {
    path: ["capacity", "concurrent"],
    message: `is less than the ${reserved} slots that the classes reserve; use ${reserved} or more, or pause the upstream`,
  };
}

export function applyChange(
  overrides: UpstreamOverrides,
  change: OverridesChange,
): UpstreamOverrides {
  const merged = change.capacity === null ? {} : { ...overrides.capacity, ...change.capacity };
  const members = MEMBERS.map((name) => [name, merged[name]] as const);
  return {
    isPaused: change.isPaused ?? overrides.isPaused,
    capacity: Object.fromEntries(members.filter(([, value]) => (value ?? null) !== null)),
  };
}

/** The policy's capacity with the operator's members in place of its own. */
export function overriddenCapacity(policy: Capacity, written: WrittenCapacity): Capacity {
  const rates = CALL_METERS.flatMap((meter) => {
    const text = written[meter];
    if (text === undefined) return policy.rates.filter((limit) => limit.meter === meter);
    return [compileCapacityRate(meter, meter === "spend" ? parseSpendRate(text) : parseRate(text))];
  });
  // A later deploy may reserve more slots than the override was checked against.
  const slots =
    written.concurrent === undefined
      ? policy.slots
      : Math.max(written.concurrent, reservedSlotsOf(policy));
  return { ...policy, rates, slots };
}

/** Writes the capacity in force in the policy's notation. The operator's rates keep the operator's spelling. */
export function writeCapacity(policy: Capacity, written: WrittenCapacity): WrittenCapacity {
  return {
    ...Object.fromEntries(policy.rates.map((limit) => [limit.meter, writeRate(limit)])),
    ...written,
    concurrent: overriddenCapacity(policy, written).slots,
  };
}
