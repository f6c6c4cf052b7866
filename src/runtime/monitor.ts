import { describeError } from "../lib/http/refusal.ts";
import { log } from "../lib/util/log.ts";
import { sleep } from "../lib/util/sleep.ts";
import type { ShedCount } from "../state/monitor/recent-sheds.ts";
import type { Snapshot } from "../state/monitor/report.ts";
import type {
  DirectoryQuery,
  ListedTenant,
  MonitorStub,
  TenantNote,
  TenantQuery,
} from "../state/monitor/rpc.ts";
import { GRACE_MS, type InBackground } from "./batcher.ts";
import type { Env } from "./env.ts";
import { inTime, monitorObject, onceMore } from "./objects.ts";
import { reporter } from "./reporter.ts";

/** How long a request waits to report. Streams renew every 10 s, so the Monitor is never 15 s behind. */
const REQUEST_DELAY_MS = 4000;
/** How long a Durable Object waits to report. It is short, as an object is billed while it waits. */
export const OBJECT_DELAY_MS = 1000;

/** When the request or object that scheduled the next report will send it. */
let dueAtMs = -Infinity;

/** Calls the Monitor, and returns whether that worked. A failure is only logged, as traffic does not depend on it. */
async function notify(env: Env, call: (monitor: MonitorStub) => Promise<void>): Promise<boolean> {
  try {
    await inTime(onceMore(() => call(monitorObject(env))));
    return true;
  } catch (error) {
    log("monitor_unreachable", { cause: describeError(error) });
    return false;
  }
}

async function flush(env: Env): Promise<void> {
  const { isBackedUp } = reporter;
  const reports = reporter.take(Date.now());
  if (reports.length === 0 || !(await notify(env, (monitor) => monitor.merge(reports)))) return;
  reporter.acknowledge(reports);
  if (isBackedUp) await flush(env);
}

/** Schedules the isolate's next report, unless one is scheduled and is not overdue. */
export function reportSoon(env: Env, inBackground: InBackground, delayMs = REQUEST_DELAY_MS): void {
  if (reporter.isFull && !reporter.isBackedUp) inBackground(flush(env));
  const nowMs = Date.now();
  if (nowMs < dueAtMs + GRACE_MS && dueAtMs - nowMs <= REQUEST_DELAY_MS) return;
  dueAtMs = nowMs + delayMs;
  inBackground(
    sleep(delayMs).then(() => {
      dueAtMs = -Infinity;
      return flush(env);
    }),
  );
}

/** Puts the operator's change in the list of tenants. Never rejects. */
export async function noteTenant(env: Env, note: TenantNote): Promise<void> {
  await flush(env);
  await notify(env, (monitor) => monitor.noteTenant(note));
}

/** Lists a tenant that may have sent no request yet. Never rejects. */
export async function addTenant(env: Env, tenant: string, plan: string): Promise<void> {
  await notify(env, (monitor) => monitor.addTenant(tenant, plan));
}

/** Takes a deleted tenant off the list and out of the metrics. Never rejects. */
export async function removeTenant(env: Env, tenant: string): Promise<void> {
  await flush(env);
  await notify(env, (monitor) => monitor.removeTenant(tenant));
}

/** Lists tenants, with all that this isolate has seen. Other isolates' last seconds are still to come. */
export async function listTenants(env: Env, query: TenantQuery): Promise<ListedTenant[]> {
  await flush(env);
  return inTime(monitorObject(env).listTenants(query));
}

/** Lists the ids of the tenants that may have usage. */
export async function listDirectory(env: Env, query: DirectoryQuery): Promise<string[]> {
  await flush(env);
  return inTime(monitorObject(env).listDirectory(query));
}

/** Reads what the upstreams have shed lately, with all that this isolate has counted. */
export async function readSheds(env: Env): Promise<ShedCount[]> {
  await flush(env);
  return inTime(monitorObject(env).readSheds());
}

/** Reads the metrics, with all that this isolate has counted. */
export async function readMetrics(env: Env): Promise<Snapshot> {
  await flush(env);
  return inTime(monitorObject(env).readMetrics());
}
