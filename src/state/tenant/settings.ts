import type { JsonRecord } from "../../lib/util/json.ts";
import { compileLimit, linkOverflows, type Plan, type PlanLimit } from "../../policy/plans.ts";
import { limit as limitSchema } from "../../policy/schema/plans.ts";

/** The most overrides by the operator, and the most `ownLimits`, that a tenant may have. */
export const CUSTOM_LIMITS_MAX = 32;

const OWN_PREFIX = "own/";

export interface CustomLimit {
  readonly name: string;
  /** The limit as the policy would write it. `false` drops the plan's limit of that name. */
  readonly definition: JsonRecord | false;
  readonly expiresAtMs?: number;
}

/** What a tenant and the operator have changed, on top of the policy. */
export interface Settings {
  readonly assignedPlan?: string;
  /** The plan that its callers last came with, for the operator, who has no token to read it from. */
  readonly seenPlan?: string;
  readonly isSuspended?: boolean;
  readonly debugUntilMs?: number;
  readonly overrides: readonly CustomLimit[];
  /** The tenant-defined limits, apart from those that `TargetedLimits` keeps. */
  readonly ownLimits: readonly CustomLimit[];
  /** What was added to the balance of each name, in its meter's units. */
  readonly topUps: readonly {
    readonly name: string;
    readonly meter: string;
    readonly amount: number;
  }[];
}

export const NO_SETTINGS: Settings = { overrides: [], ownLimits: [], topUps: [] };

/** Replaces the item of that name, or removes it. */
export function withItem<Item extends { name: string }>(
  items: readonly Item[],
  name: string,
  item?: Item,
): Item[] {
  return [...items.filter((it) => it.name !== name), ...(item ? [item] : [])];
}

export function isLive({ expiresAtMs = Infinity }: CustomLimit, nowMs: number): boolean {
  return nowMs < expiresAtMs;
}

export function compileCustom(
  { name, definition, expiresAtMs }: CustomLimit,
  source: "operator" | "own",
): PlanLimit[] {
  if (!definition) return [];
  // A tenant-defined limit has counters of its own, so nothing done to it can touch the plan's.
  const account = source === "own" ? OWN_PREFIX + name : undefined;
  const limit = compileLimit(name, limitSchema.parse(definition));
  return [{ ...limit, source, account, definition, expiresAtMs }];
}

/** Renames an own limit to `own/NAME` if one of `others` has its name, so that whatever names a limit tells the two apart. */
export function namedApart(own: PlanLimit, others: readonly PlanLimit[]): PlanLimit {
  return others.some(({ name }) => name === own.name)
    ? { ...own, name: OWN_PREFIX + own.name }
    : own;
}

/** The name that a limit was defined under, by which the management API knows it. */
export function definedName({ name }: PlanLimit): string {
  return name.startsWith(OWN_PREFIX) ? name.slice(OWN_PREFIX.length) : name;
}

function toppedUp(limit: PlanLimit, topUps: Settings["topUps"]): PlanLimit {
  const topUp = topUps.find(({ name, meter }) => name === limit.name && meter === limit.meter);
  if (!topUp || !("rate" in limit) || limit.rate.algorithm !== "balance") return limit;
  const amount = Math.max(0, limit.rate.amount + topUp.amount);
  const rate = { ...limit.rate, amount, capacity: amount };
  return { ...limit, source: "operator", rate, topUp: amount - limit.rate.amount };
}

/** The plan as it holds for one tenant: overrides replace its limits, and tenant-defined ones join them. */
export function customize(plan: Plan, settings: Settings, nowMs: number): Plan {
  const overrides = settings.overrides.filter((it) => isLive(it, nowMs));
  if (overrides.length + settings.ownLimits.length + settings.topUps.length === 0) return plan;
  // Without its overflow, a raised allowance would have its target charged for every call too.
  const inheriting = (limit: PlanLimit): PlanLimit => {
    const replaced = plan.limits.find((it) => it.name === limit.name && it.meter === limit.meter);
    return { ...limit, overflow: limit.overflow ?? replaced?.overflow };
  };
  const granted = [
    ...plan.limits.filter(({ name }) => !overrides.some((it) => it.name === name)),
    ...overrides.flatMap((it) => compileCustom(it, "operator")).map(inheriting),
  ];
  const limits = [
    ...granted.map((limit) => toppedUp(limit, settings.topUps)),
    ...settings.ownLimits
      .flatMap((it) => compileCustom(it, "own"))
      .map((it) => namedApart(it, granted)),
  ];
  const varies = limits.some(({ when }) => when.path) ? "path" : "caller";
  return { ...plan, limits, overflows: linkOverflows(limits), varies };
}
