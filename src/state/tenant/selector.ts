import type { RateLimit } from "../../core/limits/limit.ts";
import { CALLER_FACTS } from "../../policy/condition.ts";
import { listChoices } from "../../policy/issue.ts";
import { targetOf } from "../../policy/limit-target.ts";
import type { PlanLimit } from "../../policy/plans.ts";
import type { CountFacts } from "./admin-rpc.ts";
import { rejected, type Rejected } from "./patch.ts";

export const SELECTORS = [...CALLER_FACTS, "tool", "model"] as const;

/** Names one count of a limit, by the values of the facts that its `per` divides it by. */
export type Selector = Readonly<Partial<Record<(typeof SELECTORS)[number], string>>>;

type Resettable = PlanLimit & RateLimit;

export const NO_SUCH_RATE = rejected(
  "not_found",
  "The tenant has no rate or balance of that name.",
);

export function isEmpty(selector: Selector): boolean {
  return SELECTORS.every((fact) => selector[fact] === undefined);
}

/** Says why a selector does not name exactly one count of a limit. An empty one names them all. */
function misfitOf({ name, per, when }: PlanLimit, selector: Selector): Rejected | undefined {
  if (isEmpty(selector)) return undefined;
  const counts = `the limit "${name}" counts per ${per.join(" and ") || "tenant"}`;
  const target = targetOf(when);
  if (target && (selector[target.fact] ?? target.name) !== target.name)
    return rejected(
      "bad_request",
      `${target.fact}: is not the one that "${name}" is for; remove it`,
    );
  const extra = SELECTORS.find(
    (fact) => selector[fact] !== undefined && !per.includes(fact) && fact !== target?.fact,
  );
  if (extra) return rejected("bad_request", `${extra}: does not fit, as ${counts}; remove it`);
  const missing = per.find(
    (by) => !SELECTORS.some((it) => it === by && selector[it] !== undefined),
  );
  if (!missing) return undefined;
  const fix = SELECTORS.some((it) => it === missing) ? "add it" : "it can only be reset whole";
  return rejected("bad_request", `${missing}: is not given, and ${counts}; ${fix}`);
}

/** Who resets. A `team-manager` has a key in a team, which makes keys only in that team. */
export type Resetter = "operator" | "manager" | "team-manager";

/**
 * A manager can give a caller a fresh count by making a key, so resetting that count gains the tenant
 * nothing. Any other reset would loosen the plan, and one of credit or of its allowance would be money.
 */
function beyondRights(limit: Resettable, selector: Selector, by: Resetter): Rejected | undefined {
  if (by === "operator" || limit.source === "own") return undefined;
  if (limit.rate.algorithm === "balance" || limit.overflow !== undefined)
    return rejected("forbidden", "Only the operator may reset a balance or an allowance.");
  const facts = CALLER_FACTS.filter((fact) => fact !== "team" || by === "manager");
  const message = `This manager may reset a plan's limit only for one ${listChoices(facts)} that it counts apart.`;
  return facts.some((fact) => selector[fact] !== undefined && limit.per.includes(fact))
    ? undefined
    : rejected("forbidden", message);
}

/** Says whether a count may be reset. It may be one that no selector can name, such as a session's. */
export function checkCountReset(
  limit: PlanLimit,
  facts: CountFacts,
  by: Resetter,
): Resettable | Rejected {
  if (!("rate" in limit)) return NO_SUCH_RATE;
  const selector = Object.fromEntries(SELECTORS.map((fact) => [fact, facts[fact] ?? undefined]));
  return beyondRights(limit, selector, by) ?? limit;
}

/** Finds the limit to reset. Of two with one name, the operator means the plan's and a manager the tenant's own, unless only the other fits. */
export function chooseReset(
  named: readonly PlanLimit[],
  selector: Selector,
  by: Resetter,
): Resettable | Rejected {
  const rank = ({ source }: PlanLimit): number =>
    Number((source === "own") === (by === "operator"));
  const outcomes = named
    .filter((limit) => "rate" in limit)
    .toSorted((a, b) => rank(a) - rank(b))
    .map((limit) => misfitOf(limit, selector) ?? beyondRights(limit, selector, by) ?? limit);
  return outcomes.find((it) => "rate" in it) ?? outcomes[0] ?? NO_SUCH_RATE;
}
