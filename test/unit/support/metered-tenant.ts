import { Holds } from "../../../src/state/tenant/holds.ts";
import { Leases } from "../../../src/state/tenant/leases.ts";
import { TenantLimiter } from "../../../src/state/tenant/limiter.ts";
import { SettingsStore } from "../../../src/state/tenant/settings-store.ts";
import { openLimitChecker } from "./ledger.ts";
import { fakeStore } from "../state/rig.ts";

/** The table of holds, kept as JSON, so that nothing in memory survives a restart. */
function memoryHoldTable() {
  const [open, expired] = [new Map(), new Map()];
  return {
    listUnexpired: () => [...open.values()].map((json) => JSON.parse(json)),
    put: (hold) => open.set(hold.id, JSON.stringify(hold)),
    delete: (id) => open.delete(id),
    putExpired: (hold) => expired.set(hold.id, JSON.stringify(hold)),
    takeExpired(id) {
      const json = expired.get(id);
      expired.delete(id);
      return json && JSON.parse(json);
    },
    deleteExpired() {},
  };
}

/** The real admission rules, on stores that outlive `restart`. */
export function openTenant() {
  const [limits, table, settings] = [openLimitChecker(), memoryHoldTable(), fakeStore()];
  const platform = { now: () => limits.nowMs, expose: (permit) => permit };
  const charges = new Map();
  const ledger = { record: (charge) => charges.set(charge.id, charge) };
  const tenant = {
    limits,
    charges,
    restart() {
      limits.crash();
      const { limitChecker } = limits;
      tenant.holds = new Holds(table, limitChecker, ledger, () => {});
      const stores = {
        limitChecker,
        holds: tenant.holds,
        leases: new Leases(settings, limitChecker, platform),
        settingsStore: new SettingsStore(settings),
      };
      tenant.limiter = new TenantLimiter(stores, platform);
    },
  };
  tenant.restart();
  return tenant;
}
