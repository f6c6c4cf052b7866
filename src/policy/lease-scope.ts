import { isControl } from "../core/limits/control.ts";
import type { Descriptor } from "../core/limits/descriptor.ts";
import { compileCondition } from "./condition.ts";
import type { Plan, PlanLimit } from "./plans.ts";

/** What decides whether a limit meets a request, and in which partition. */
type Rule = Pick<PlanLimit, "per" | "applies">;

/** The `per` and `when` of a tenant's overrides and own limits, as text that two sides can compare. */
export type CustomRules = string;
export const NO_CUSTOM_RULES: CustomRules = "[]";
/** Each isolate keeps the rules of many tenants, so one with longer rules gets no lease. */
export const CUSTOM_RULES_CHARS_MAX = 4096;

/**
 * Whether a lease can stand in for the tenant's object. It cannot where the object does more for a
 * request than count it: hold money, relay a stream, shed for a queue, check ids or pair MCP messages.
 */
export function isLeasable(descriptor: Descriptor): boolean {
  const { calls, hold, demand, lane, namedIds, paidCalls, refillFactor = 1 } = descriptor;
  const [call] = calls;
  const isStream = descriptor.isStream && !descriptor.takesNoSlots;
  if (!call || calls.length > 1 || isStream || descriptor.isSubmission) return false;
  if (call.reserve || call.rpc !== undefined || call.slotPool || isControl(call)) return false;
  return !hold && !demand && lane === undefined && !namedIds && !paidCalls && refillFactor >= 1;
}

/** Whether a limit can meet a request that is leasable. */
function countsRequests({ meter }: PlanLimit): boolean {
  return meter === "requests" || meter === "concurrent";
}

/** The rules that a tenant's plan has beyond the policy's. One that meets all requests alike is none. */
export function customRulesOf({ limits }: Plan): CustomRules {
  const rules = limits
    .filter(countsRequests)
    .filter(({ definition, per, when }) => definition && per.length + Object.keys(when).length > 0)
    .map(({ per, when }) => ({ per, when }));
  return JSON.stringify(rules);
}

/**
 * Makes the function that names a leasable request's scope within its tenant. Requests of one scope
 * cost the same limits the same, and differ in whatever no limit looks at. `plan` is the policy's.
 */
export function compileLeaseScope(
  plan: Plan,
  customRules: CustomRules,
): (descriptor: Descriptor) => string {
  const custom = JSON.parse(customRules) as Pick<PlanLimit, "per" | "when">[];
  const rules: Rule[] = [
    ...plan.limits.filter(countsRequests),
    ...custom.map(({ per, when }) => ({ per, applies: compileCondition(when) })),
  ];
  return (descriptor) => {
    const call = descriptor.calls[0] ?? {};
    // The hash is part of it, as a grant confirms a key only for those who know its secret.
    const { plan: planName, basePlan, key = "", keyHash = "", cost } = descriptor;
    let scope = `${planName} ${basePlan} ${key} ${keyHash} ${cost}${descriptor.takesNoSlots ? "!" : " "}`;
    for (const { per, applies } of rules) {
      if (!applies(descriptor, call)) scope += "-";
      else if (per.length === 0) scope += "+";
      else
        scope += JSON.stringify(
          per.map((by) => (by === "tool" || by === "model" ? call[by] : descriptor[by])),
        );
    }
    return scope;
  };
}
