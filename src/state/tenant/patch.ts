import { MONEY_MAX, toNanos } from "../../core/cost/money.ts";
import type { Plan } from "../../policy/plans.ts";
import {
  CUSTOM_LIMITS_MAX,
  isLive,
  withItem,
  type CustomLimit,
  type Settings,
} from "./settings.ts";

export const DEBUG_MS = 15 * 60_000;

/** The operator's change to one tenant. What is absent stays, and `null` clears. */
export interface TenantPatch {
  readonly plan?: string | null;
  readonly limits: readonly { readonly name: string; readonly override: CustomLimit | null }[];
  /** What to add to each balance, in tokens, requests or money, as the balance counts. */
  readonly topUps: readonly { readonly name: string; readonly amount: number }[];
  readonly suspended?: boolean;
  readonly debug?: boolean;
}

/** Why a change was not made. */
export interface Rejected {
  readonly kind: "rejected";
  readonly code: "bad_request" | "not_found" | "conflict";
  readonly message: string;
}

export function rejected(code: Rejected["code"], message: string): Rejected {
  return { kind: "rejected", code, message };
}

function withTopUp(
  settings: Settings,
  plan: Plan,
  { name, amount }: TenantPatch["topUps"][number],
): Settings | Rejected {
  const balances = plan.limits.flatMap((it) =>
    it.source !== "own" && "rate" in it && it.rate.algorithm === "balance" ? [it] : [],
  );
  const balance = balances.find((it) => it.name === name);
  if (!balance) {
    const fix =
      balances.length > 0
        ? `use ${balances.map((it) => it.name).join(" or ")}`
        : 'give it a limit with the period "total"';
    return rejected("bad_request", `top_up.${name}: is not one of the tenant's balances; ${fix}`);
  }
  const { meter } = balance;
  const units = meter === "spend" ? toNanos(amount) : amount;
  const total = balance.rate.amount + units;
  if (!Number.isInteger(units) || total < 0 || total > toNanos(MONEY_MAX)) {
    return rejected(
      "bad_request",
      `top_up.${name}: must be a whole number of ${meter}, or money, that keeps the balance in range`,
    );
  }
  const earlier = settings.topUps.find((it) => it.name === name && it.meter === meter)?.amount ?? 0;
  return {
    ...settings,
    topUps: withItem(settings.topUps, name, { name, meter, amount: earlier + units }),
  };
}

/** Applies all of a patch, or none of it. `planUnder` gives the tenant's plan under some settings. */
export function applyPatch(
  before: Settings,
  patch: TenantPatch,
  planUnder: (settings: Settings) => Plan,
  nowMs: number,
): Settings | Rejected {
  const overrides = patch.limits
    .reduce(
      (list, { name, override }) => withItem(list, name, override ?? undefined),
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
  for (const topUp of patch.topUps) {
    const next = withTopUp(settings, planUnder(settings), topUp);
    if ("kind" in next) return next;
    settings = next;
  }
  return settings;
}
