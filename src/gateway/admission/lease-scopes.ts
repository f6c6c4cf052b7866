import type { Descriptor } from "../../core/limits/descriptor.ts";
import { setBounded } from "../../lib/util/bounded-map.ts";
import {
  compileLeaseScope,
  NO_CUSTOM_RULES,
  type CustomRules,
  type LeaseRule,
} from "../../policy/lease-scope.ts";
import type { PlanCatalog } from "../../policy/plan-catalog.ts";
import type { Plan } from "../../policy/plans.ts";

const CUSTOMIZED_TENANTS_MAX = 1024;

/** Names scopes under one set of custom rules. No other set gives any of the same names. */
export class ScopeNamer {
  readonly customRules: CustomRules;
  /** What the rules can turn on, if there are any. */
  readonly varies: Plan["varies"];
  readonly #plans: PlanCatalog;
  readonly #prefix: string;
  readonly #byPlan = new Map<string, (descriptor: Descriptor) => string>();

  constructor(plans: PlanCatalog, customRules: CustomRules, serial: number) {
    const rules = JSON.parse(customRules) as LeaseRule[];
    this.customRules = customRules;
    if (rules.length > 0)
      this.varies = rules.some(({ per, when }) => when.path ?? per.includes("path"))
        ? "path"
        : "caller";
    this.#plans = plans;
    this.#prefix = `${serial}\n`;
  }

  nameOf(descriptor: Descriptor): string {
    const plan = this.#plans.plan(descriptor.plan);
    let scopeOf = this.#byPlan.get(plan.name);
    if (!scopeOf)
      this.#byPlan.set(plan.name, (scopeOf = compileLeaseScope(plan, this.customRules)));
    return `${this.#prefix}${descriptor.tenant}\n${scopeOf(descriptor)}`;
  }
}

/** The custom rules that each tenant's object has last told of. It declines an ask that went by others. */
export class ScopeNamers {
  readonly #plans: PlanCatalog;
  readonly #plain: ScopeNamer;
  readonly #customized = new Map<string, ScopeNamer>();
  #serial = 0;

  constructor(plans: PlanCatalog) {
    this.#plans = plans;
    this.#plain = new ScopeNamer(plans, NO_CUSTOM_RULES, this.#serial);
  }

  of(tenant: string): ScopeNamer {
    return this.#customized.get(tenant) ?? this.#plain;
  }

  learn(tenant: string, customRules: CustomRules): void {
    if (customRules === this.of(tenant).customRules) return;
    const namer = new ScopeNamer(this.#plans, customRules, ++this.#serial);
    setBounded(this.#customized, tenant, namer, CUSTOMIZED_TENANTS_MAX);
  }
}
