import { isControl } from "../core/limits/control.ts";
import type { Descriptor } from "../core/limits/descriptor.ts";
import { CALLER_FACTS, compileCondition, type CallerFact } from "./condition.ts";
import { targetOf } from "./limit-target.ts";
import type { Plan, PlanLimit } from "./plans.ts";

/** The facts that divide the requests which `when` picks. A limit's own `per` and `when` are such a rule. */
export interface LeaseRule {
  readonly per: readonly (PlanLimit["per"][number] | keyof PlanLimit["when"])[];
  readonly when: PlanLimit["when"];
}
type CompiledRule = Pick<LeaseRule, "per"> & Pick<PlanLimit, "applies">;

/** The limits that have one shape, and are each for one of `names`. */
interface ShapeGroup {
  readonly shape: LeaseRule;
  readonly fact: CallerFact;
  readonly names: string[];
}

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

/** A rule that holds for a limit whichever caller it names, so that any number of limits can share it. */
export function shapeOf(limit: PlanLimit): LeaseRule | undefined {
  if (!countsRequests(limit)) return undefined;
  const named = CALLER_FACTS.filter((fact) => limit.when[fact]);
  const when = { ...limit.when, key: undefined, user: undefined, team: undefined };
  return { per: [...new Set([...limit.per, ...named])].toSorted(), when };
}

/**
 * Three ways to tell apart the requests that the groups do. Each is shorter than the last, and
 * divides more requests that could have shared a lease.
 */
export function summarizeShapes(groups: readonly ShapeGroup[]): LeaseRule[][] {
  const shapes = groups.map(({ shape }) => shape);
  const facts = shapes.flatMap(({ per, when }) => [...per, ...Object.keys(when)]);
  return [
    groups.map(({ shape, fact, names }) => ({ ...shape, when: { ...shape.when, [fact]: names } })),
    shapes,
    [{ per: [...new Set(facts)] as LeaseRule["per"], when: {} }],
  ].filter((rules) => JSON.stringify(rules).length <= CUSTOM_RULES_CHARS_MAX);
}

/**
 * The rules that a tenant's plan has beyond the policy's. One that meets all requests alike is none.
 * The own limits for single callers are told by the first of `summaries` that fits.
 */
export function customRulesOf(
  { limits }: Plan,
  summaries: readonly LeaseRule[][] = [[]],
): CustomRules {
  const rules = limits
    .filter(countsRequests)
    .filter(({ definition, per, when }) => definition && per.length + Object.keys(when).length > 0)
    .filter(({ source, when }) => source !== "own" || !targetOf(when))
    .map(({ per, when }) => ({ per, when }));
  let text = NO_CUSTOM_RULES;
  for (const summary of summaries) {
    text = JSON.stringify([...rules, ...summary]);
    if (text.length <= CUSTOM_RULES_CHARS_MAX) break;
  }
  return text;
}

/**
 * Makes the function that names a leasable request's scope within its tenant. Requests of one scope
 * cost the same limits the same, and differ in whatever no limit looks at. `plan` is the policy's.
 */
export function compileLeaseScope(
  plan: Plan,
  customRules: CustomRules,
): (descriptor: Descriptor) => string {
  const custom = JSON.parse(customRules) as LeaseRule[];
  const rules: CompiledRule[] = [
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
          per.map((by) =>
            by === "tool" || by === "model" || by === "rpc" ? call[by] : descriptor[by],
          ),
        );
    }
    return scope;
  };
}
