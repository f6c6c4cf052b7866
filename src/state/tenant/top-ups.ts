import { MONEY_MAX, shown, toNanos } from "../../core/cost/money.ts";
import type { RateLimit } from "../../core/limits/limit.ts";
import { decimalText } from "../../lib/util/decimal.ts";
import { listChoices } from "../../policy/issue.ts";
import type { Plan, PlanLimit } from "../../policy/plans.ts";
import { compileCustom, type CustomLimit, type Settings } from "./settings.ts";

/** The largest balance of tokens or requests. */
const BALANCE_MAX = 1e12;

export type Balance = PlanLimit & RateLimit;

/** What to add to a balance, in tokens, requests or money, as the balance counts. */
export interface TopUp {
  readonly name: string;
  readonly amount: number;
}

/** The plans that a tenant may be on, with its overrides and top-ups. */
export interface PossiblePlans {
  readonly likeliest: Plan;
  /** Those that a token, a key or `identify` could name. None if the operator or the policy names its plan. */
  readonly others: readonly Plan[];
  /** Whether the tenant is known to have called with this balance of the likeliest plan. */
  readonly hasUsed: (balance: Balance) => boolean;
}

function balancesOf({ limits }: Pick<Plan, "limits">): Balance[] {
  return limits.filter(
    (it): it is Balance => it.source !== "own" && "rate" in it && it.rate.algorithm === "balance",
  );
}

/** Finds the balance that a top-up is meant for, or says why there is none. */
function findBalance(name: string, plans: PossiblePlans): Balance | string {
  const all = [plans.likeliest, ...plans.others].flatMap(balancesOf);
  const named = all.filter((it) => it.name === name);
  const [balance] = named;
  if (!balance) {
    const names = [...new Set(all.map((it) => it.name))];
    const fix =
      names.length > 0 ? `use ${listChoices(names)}` : 'give it a limit with the period "total"';
    return `is not one of the tenant's balances; ${fix}`;
  }
  const isCertain =
    named.every(({ meter }) => meter === balance.meter) ||
    (plans.likeliest.limits.includes(balance) && plans.hasUsed(balance));
  return isCertain
    ? balance
    : "has different meters in different plans, and the tenant's plan is not known; send plan too";
}

/** Adds a top-up to a tenant's settings, or says what is wrong with it. */
export function withTopUp(
  settings: Settings,
  plans: PossiblePlans,
  { name, amount }: TopUp,
): Settings | string {
  const balance = findBalance(name, plans);
  if (typeof balance === "string") return balance;
  const { meter } = balance;
  const units = meter === "spend" ? toNanos(amount) : amount;
  const size = balance.rate.amount + units;
  const sizeMax = meter === "spend" ? toNanos(MONEY_MAX) : BALANCE_MAX;
  if (size < 0 || (size > sizeMax && units > 0))
    return `would take the balance's size out of its range, 0 to ${shown(sizeMax, meter)}`;
  if (!Number.isInteger(units)) return `must be a whole number of ${meter}`;
  // What was paid into another plan's balance of this name, with another meter, stays.
  const earlier = settings.topUps.find((it) => it.name === name && it.meter === meter);
  const rest = settings.topUps.filter((it) => it !== earlier);
  const sum = (earlier?.amount ?? 0) + units;
  return { ...settings, topUps: [...rest, { name, meter, amount: sum }] };
}

/**
 * Takes the top-ups out of an override that repeats a balance's size as the API shows it. They are
 * added to every override, and would otherwise count twice.
 */
export function withoutTopUps(override: CustomLimit, plan: Plan): CustomLimit {
  const [saved] = balancesOf({ limits: compileCustom(override, "operator") });
  const current = balancesOf(plan).find(({ name }) => name === override.name);
  if (!saved || !current?.topUp) return override;
  const { meter, rate, topUp } = current;
  if (saved.meter !== meter || saved.rate.amount !== rate.amount) return override;
  const amount = decimalText(shown(rate.amount - topUp, meter));
  return { ...override, definition: { ...saved.definition, [meter]: `${amount}/total` } };
}
