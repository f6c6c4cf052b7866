import { DurableObject } from "cloudflare:workers";
import { tenantIdOf } from "../src/lib/util/names.ts";
import type { PolicyLoader } from "../src/policy/load.ts";
import type { Env } from "../src/runtime/env.ts";
import { ADD_WEBHOOK_WAITS, CREATE_WEBHOOK_EVENTS } from "../src/state/jobs/webhook-table.ts";
import { AlertOutbox } from "../src/state/monitor/alert-outbox.ts";
import { CREATE_DIRECTORY, Directory } from "../src/state/monitor/directory.ts";
import { CREATE_PARKED_ALERTS } from "../src/state/monitor/parked-alerts.ts";
import type { ShedCount } from "../src/state/monitor/recent-sheds.ts";
import { CREATE_METRICS, loadRegistry, saveRegistry } from "../src/state/monitor/registry-table.ts";
import type { Registry } from "../src/state/monitor/registry.ts";
import type { Report, Snapshot } from "../src/state/monitor/report.ts";
import type {
  DirectoryQuery,
  ListedTenant,
  MonitorRpc,
  TenantNote,
  TenantQuery,
} from "../src/state/monitor/rpc.ts";
import { CREATE_SENT_ALERTS } from "../src/state/monitor/sent-alerts.ts";
import { CREATE_TENANTS, TenantList } from "../src/state/monitor/tenant-list.ts";
import { PLATFORM } from "./platform.ts";
import { Schema } from "./schema.ts";

const MIGRATIONS = [
  CREATE_TENANTS,
  [CREATE_METRICS, CREATE_SENT_ALERTS, CREATE_WEBHOOK_EVENTS].join(";"),
  `${ADD_WEBHOOK_WAITS};${CREATE_PARKED_ALERTS}`,
  CREATE_DIRECTORY,
];
/** The least time between two writes. Reports that come closer together share one. */
const COMMIT_INTERVAL_MS = 100;

/** The gateway's one view across tenants. Isolates report to it, and no proxied request waits for it. */
export abstract class Monitor extends DurableObject<Env> implements MonitorRpc {
  protected abstract readonly loadPolicy: PolicyLoader;
  readonly #schema = new Schema(this.ctx.storage, MIGRATIONS);
  readonly #tenants = new TenantList(this.#schema);
  readonly #directory = new Directory(this.#schema);
  readonly #alerts = new AlertOutbox(this.#schema, PLATFORM, () => {
    const parsed = this.loadPolicy(this.env);
    return "policy" in parsed ? parsed.policy : undefined;
  });
  readonly #inbox: Report[] = [];
  #registry: Registry | undefined;
  #commit: Promise<void> | undefined;
  #committedAtMs = -Infinity;
  /** Whether this instance has seen to the alerts that an earlier one left waiting. */
  #hasResumed = false;

  merge(reports: readonly Report[]): Promise<void> {
    this.#inbox.push(...reports);
    const delayMs = COMMIT_INTERVAL_MS - Math.max(0, Date.now() - this.#committedAtMs);
    return (this.#commit ??= scheduler.wait(Math.max(0, delayMs)).then(() => {
      this.#commit = undefined;
      this.#mergeInbox((this.#committedAtMs = Date.now()));
    }));
  }

  readMetrics(): Snapshot {
    return this.#load().read(Date.now());
  }

  readSheds(): ShedCount[] {
    return this.#load().sheds.read(Date.now());
  }

  addTenant(tenant: string, plan: string): void {
    this.#tenants.addIfAbsent(tenant, plan, Date.now());
  }

  noteTenant(note: TenantNote): void {
    this.#fileSightings();
    this.#tenants.note(note, Date.now());
  }

  removeTenant(tenant: string): void {
    this.#fileSightings();
    this.#change((registry) => {
      this.#tenants.remove(tenant);
      registry.removeTenant(tenant);
    });
  }

  listTenants(query: TenantQuery): ListedTenant[] {
    this.#fileSightings();
    return this.#tenants.list(query, Date.now());
  }

  enrolTenant(tenant: string, untilMs: number): void {
    this.#directory.add(tenantIdOf(tenant), untilMs, true, Date.now());
  }

  withdrawTenant(tenant: string): void {
    this.#directory.remove(tenant, true);
  }

  listDirectory(query: DirectoryQuery): string[] {
    this.#fileSightings();
    return this.#directory.list(query);
  }

  override alarm(): void {
    this.#sendAlerts();
  }

  #mergeInbox(nowMs: number): void {
    const reports = this.#inbox.splice(0);
    this.#change((registry) => {
      for (const report of reports) {
        if (!registry.merge(report, nowMs)) continue;
        for (const alert of report.alerts) this.#alerts.raise(alert, nowMs);
      }
      if (registry.sightings.isFull) this.#tenants.file(registry.sightings.take(), nowMs);
    });
    if (!this.#hasResumed || reports.some(({ alerts }) => alerts.length > 0)) this.#sendAlerts();
  }

  /** Brings the list of tenants up to date, before it is read or changed. */
  #fileSightings(): void {
    if (this.#load().sightings.isEmpty) return;
    this.#change(({ sightings }) => this.#tenants.file(sightings.take(), Date.now()));
  }

  #sendAlerts(): void {
    const nowMs = Date.now();
    this.#hasResumed = true;
    for (const sending of this.#alerts.sendDue(nowMs))
      this.ctx.waitUntil(sending.then(() => this.#sendAlerts()));
    const wakeMs = this.#alerts.nextWakeMs(nowMs);
    if (wakeMs < Infinity) void this.ctx.storage.setAlarm(wakeMs);
  }

  /** Changes and saves the registry. Memory never runs ahead of storage, or a counter could be seen to go back. */
  #change(change: (registry: Registry) => void): void {
    const registry = this.#load();
    this.#registry = undefined;
    this.#schema.transact(() => {
      change(registry);
      saveRegistry(this.#schema, registry);
    });
    this.#registry = registry;
  }

  #load(): Registry {
    return (this.#registry ??= loadRegistry(this.#schema));
  }
}
