import { tenantIdOf } from "../../lib/util/names.ts";
import type { PlanCatalog } from "../../policy/plan-catalog.ts";
import { OPERATOR } from "../storage/audit-log.ts";
import type { Platform } from "../storage/platform.ts";
import type { Entered } from "./admin-rpc.ts";
import { TenantAdmin, type AdminCaller } from "./admin.ts";
import type { Leases } from "./leases.ts";
import type { TenantStores } from "./stores.ts";

/** The methods that change nothing that a lease relies on. Any other, also a new one, waits for leases. */
const UNAFFECTED_BY_LEASES: ReadonlySet<string> = new Set<keyof TenantAdmin>([
  "overview",
  "subjectOf",
  "limitsOf",
  "fullestCounts",
  "preview",
  "findUnowned",
  "jobCounts",
  "addKey",
  "listKeys",
  "listTargetedLimits",
  "readTargetedLimit",
  "listStreams",
  "closeStream",
  "listAudit",
  "audit",
  "recall",
]);

/** Has the methods of a `TenantAdmin`, and runs each change when no lease is out. */
class AdminBetweenLeases {
  readonly #admin: TenantAdmin;
  readonly #leases: Leases;

  constructor(admin: TenantAdmin, leases: Leases) {
    this.#admin = admin;
    this.#leases = leases;
  }

  static {
    const names = Object.getOwnPropertyNames(TenantAdmin.prototype);
    for (const name of names.filter((it) => it !== "constructor"))
      Reflect.set(this.prototype, name, function (this: AdminBetweenLeases, ...args: unknown[]) {
        const method = Reflect.get(this.#admin, name) as (...args: unknown[]) => unknown;
        const call = (): unknown => method.apply(this.#admin, args);
        return UNAFFECTED_BY_LEASES.has(name) ? call() : this.#leases.whenReturned(call);
      });
  }
}

/** Opens a tenant's management rules for one caller, whose rights the Worker has checked. */
export function openAdmin(
  stores: TenantStores,
  { now, expose }: Platform,
  caller: AdminCaller,
): Entered<TenantAdmin> {
  const { basePlan, key, team } = caller.subject;
  const keyTeam = key === undefined ? undefined : stores.keys.teamOf(key);
  const subject = { ...caller.subject, team: keyTeam === undefined ? team : keyTeam || undefined };
  const assignedPlan = stores.settingsStore.assignedPlan(caller.plans);
  const rules = new TenantAdmin(stores, now, { ...caller, subject });
  // The cast is for RPC, where an answer that comes later looks the same.
  const admin = expose(new AdminBetweenLeases(rules, stores.leases) as unknown as TenantAdmin);
  return {
    kind: "entered",
    plan: assignedPlan ?? basePlan,
    basePlan,
    assignedPlan,
    keyTeam,
    office: admin,
  };
}

/** The operator as a caller. It has no token to name a plan, so it goes by the tenant's last one. */
export function operatorOf(
  stores: TenantStores,
  plans: PlanCatalog,
  tenant: string,
  actor: string = OPERATOR,
): AdminCaller {
  const plan = plans.planNameFor(tenantIdOf(tenant), stores.settingsStore.settings.seenPlan);
  return { plans, subject: { tenant, plan, basePlan: plan }, actor };
}
