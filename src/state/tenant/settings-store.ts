import type { Subject } from "../../core/limits/descriptor.ts";
import type { CallerFact } from "../../policy/condition.ts";
import type { PlanCatalog } from "../../policy/plan-catalog.ts";
import type { Plan } from "../../policy/plans.ts";
import { Table } from "../storage/database.ts";
import { customize, NO_SETTINGS, type Settings } from "./settings.ts";
import { TargetedLimits } from "./targeted-limits.ts";

export const CREATE_SETTINGS =
  "CREATE TABLE settings (id INTEGER PRIMARY KEY CHECK (id = 1), record TEXT NOT NULL)";

/** The least time between two writes of `seenPlan`, for a tenant whose callers have several plans. */
const SEEN_PLAN_INTERVAL_MS = 60_000;

/** A tenant's stored settings, and the plans that follow from them. */
export class SettingsStore extends Table {
  readonly targetedLimits = new TargetedLimits(this.database);
  #settings: Settings | undefined;
  #plans = new WeakMap<Plan, Plan>();
  /** When the cached plans lapse: at the next expiry of an override. */
  #plansUntilMs = -Infinity;
  #seenAtMs = -Infinity;

  get settings(): Settings {
    return (this.#settings ??=
      this.records<Settings>("SELECT record FROM settings")[0] ?? NO_SETTINGS);
  }

  /** The plan that the operator has assigned, unless the policy now lacks it. */
  assignedPlan({ planNames }: PlanCatalog): string | undefined {
    const { assignedPlan } = this.settings;
    return assignedPlan !== undefined && planNames.includes(assignedPlan)
      ? assignedPlan
      : undefined;
  }

  planNameOf(plans: PlanCatalog, { basePlan }: Pick<Subject, "basePlan">): string {
    return this.assignedPlan(plans) ?? basePlan;
  }

  /** The plan as it holds for one caller. It lacks the own limits that are for another. */
  planOf(plans: PlanCatalog, subject: Pick<Subject, "basePlan" | CallerFact>, nowMs: number): Plan {
    if (nowMs >= this.#plansUntilMs) {
      this.#plans = new WeakMap();
      const expiries = this.settings.overrides.map(({ expiresAtMs = Infinity }) => expiresAtMs);
      this.#plansUntilMs = Math.min(...expiries.filter((ms) => ms > nowMs));
    }
    const base = plans.plan(this.planNameOf(plans, subject));
    let plan = this.#plans.get(base);
    if (!plan) this.#plans.set(base, (plan = customize(base, this.settings, nowMs)));
    return this.targetedLimits.join(plan, subject);
  }

  save(settings: Settings): void {
    this.database.write("INSERT OR REPLACE INTO settings VALUES (1, ?)", JSON.stringify(settings));
    this.#reloadSettings();
  }

  noteSeenPlan({ planSource }: PlanCatalog, plan: string, nowMs: number): void {
    const known = this.settings.seenPlan ?? planSource.defaultPlan;
    if (plan === known || nowMs - this.#seenAtMs < SEEN_PLAN_INTERVAL_MS) return;
    this.#seenAtMs = nowMs;
    this.save({ ...this.settings, seenPlan: plan });
  }

  reload(): void {
    this.targetedLimits.reload();
    this.#reloadSettings();
  }

  #reloadSettings(): void {
    this.#settings = undefined;
    this.#plansUntilMs = -Infinity;
  }
}
