import type { Env } from "../gate/env.ts";
import { describeError } from "../http/refusal.ts";
import { Batcher, type InBackground } from "./batcher.ts";
import { log } from "./log.ts";
import {
  MONITOR_NAME,
  type ListedTenant,
  type MonitorStub,
  type TenantNote,
  type TenantQuery,
} from "./monitor-rpc.ts";
import { addTraffic, type Traffic } from "./traffic.ts";

const REPORT_DELAY_MS = 5000;
const REPORT_TENANTS_MAX = 1000;

interface Sighting {
  readonly plan: string;
  readonly traffic: Traffic;
  readonly seenAtMs: number;
}

/** The Monitor only watches, so its failure is logged and fails nothing. */
async function tell(env: Env, call: (monitor: MonitorStub) => Promise<void>): Promise<void> {
  try {
    await call(env.MONITOR.getByName(MONITOR_NAME));
  } catch (error) {
    log("monitor_unreachable", { cause: describeError(error) });
  }
}

const sightings = new Batcher<Env, Sighting>({
  delayMs: REPORT_DELAY_MS,
  batchItemsMax: REPORT_TENANTS_MAX,
  itemsMax: REPORT_TENANTS_MAX,
  merge: (sum, more) => ({ ...more, traffic: addTraffic(sum.traffic, more.traffic) }),
  deliver(env, _, byTenant) {
    const nowMs = Date.now();
    const tenants = [...byTenant].map(([tenant, { plan, traffic, seenAtMs }]) => ({
      tenant,
      plan,
      traffic,
      idleMs: Math.max(0, nowMs - seenAtMs),
    }));
    return tell(env, (monitor) => monitor.report(tenants));
  },
});

export function watchTraffic(
  { tenant, plan, traffic }: { tenant: string; plan: string; traffic: Traffic },
  env: Env,
  inBackground: InBackground,
): void {
  const item = { plan, traffic, seenAtMs: Date.now() };
  sightings.add({ destination: MONITOR_NAME, key: tenant, item }, env, inBackground);
}

/** Puts the operator's change in the list of tenants. Never rejects. */
export async function noteTenant(env: Env, note: TenantNote): Promise<void> {
  await sightings.flush(env);
  await tell(env, (monitor) => monitor.noteTenant(note));
}

/** Takes a deleted tenant off the list. Never rejects. */
export async function removeTenant(env: Env, tenant: string): Promise<void> {
  await sightings.flush(env);
  await tell(env, (monitor) => monitor.removeTenant(tenant));
}

/** Includes all that this isolate has seen. Other isolates' last seconds are still to come. */
export async function listTenants(env: Env, query: TenantQuery): Promise<ListedTenant[]> {
  await sightings.flush(env);
  return env.MONITOR.getByName(MONITOR_NAME).listTenants(query);
}
