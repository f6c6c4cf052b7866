import { overflowFaults } from "../../policy/plans.ts";
import {
  CUSTOM_LIMITS_MAX,
  isLive,
  withItem,
  type CustomLimit,
  type Settings,
} from "./settings.ts";
import { withoutTopUps, withTopUp, type PossiblePlans, type TopUp } from "./top-ups.ts";

const DEBUG_MS = 15 * 60_000;

/** The operator's change to one tenant. What is absent stays, and `null` clears. */
export interface TenantPatch {
  readonly plan?: string | null;
  readonly limits: readonly { readonly name: string; readonly override: CustomLimit | null }[];
  /** The version that each of these limits must have, or `null` for a name that must be free. */
  readonly expected?: readonly { readonly name: string; readonly version: string | null }[];
  readonly topUps: readonly TopUp[];
  readonly suspended?: boolean;
  readonly debug?: boolean;
}

/** Why a change was not made. */
export interface Rejected {
  readonly kind: "rejected";
  readonly code:
    | "bad_request"
    | "forbidden"
    | "not_found"
    | "conflict"
    | "precondition_failed"
    | "idempotency_mismatch";
  readonly message: string;
  /** The limit that a conditional change found, if it found one. */
  readonly current?: { readonly version: string; readonly definition: CustomLimit["definition"] };
}

export function rejected(code: Rejected["code"], message: string): Rejected {
  return { kind: "rejected", code, message };
}

/** Says how a patch's overrides break an overflow, if they do so in every plan that the tenant may be on. */
function overflowFaultOf(
  patch: TenantPatch,
  { likeliest, others }: PossiblePlans,
): string | undefined {
  const isSet = (name?: string): boolean =>
    patch.limits.some((it) => it.name === name && it.override?.definition);
  const faults = [likeliest, ...others].map(({ limits }) => {
    const touched = limits.filter(({ name, overflow }) => isSet(name) || isSet(overflow));
    return [...overflowFaults(limits)].find(([name]) => touched.some((it) => it.name === name));
  });
  const [first] = faults;
  return first && faults.every(Boolean) ? `limits.${first[0]}.overflow: ${first[1]}` : undefined;
}

/** Applies all of a patch, or none of it. `plansUnder` gives the tenant's plans under some settings. */
export function applyPatch(
  before: Settings,
  patch: TenantPatch,
  plansUnder: (settings: Settings) => PossiblePlans,
  nowMs: number,
): Settings | Rejected {
  const { likeliest } = plansUnder(before);
  const overrides = patch.limits
    .reduce(
      (list, { name, override }) =>
        withItem(list, name, override ? withoutTopUps(override, likeliest) : undefined),
      [...before.overrides],
    )
    .filter((it) => isLive(it, nowMs));
  if (overrides.length > CUSTOM_LIMITS_MAX) {
    return rejected(
      "conflict",
      `A tenant has at most ${CUSTOM_LIMITS_MAX} overrides; clear one with null.`,
    );
  }
  let settings: Settings = {
    ...before,
    overrides,
    assignedPlan: patch.plan === undefined ? before.assignedPlan : (patch.plan ?? undefined),
    isSuspended: patch.suspended ?? before.isSuspended,
    debugUntilMs:
      patch.debug === undefined ? before.debugUntilMs : patch.debug ? nowMs + DEBUG_MS : undefined,
  };
  const fault = overflowFaultOf(patch, plansUnder(settings));
  if (fault !== undefined) return rejected("bad_request", fault);
  for (const topUp of patch.topUps) {
    const next = withTopUp(settings, plansUnder(settings), topUp);
    if (typeof next === "string") return rejected("bad_request", `top_up.${topUp.name}: ${next}`);
    settings = next;
  }
  return settings;
}
