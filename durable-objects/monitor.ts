import { DurableObject } from "cloudflare:workers";
import { log } from "../src/lib/util/log.ts";
import { toTime } from "../src/lib/util/time.ts";
import { BAD_POLICY_WAIT_MS, type PolicyLoader } from "../src/policy/load.ts";
import type { Policy } from "../src/policy/policy.ts";
import type { Env } from "../src/runtime/env.ts";
import { DEPLOY_CHECK_MS } from "../src/state/jobs/job.ts";
import { subjectOf } from "../src/state/jobs/webhook-events.ts";
import { ADD_NOTICE_WAITS, CREATE_NOTICES } from "../src/state/jobs/webhook-table.ts";
import type { Alert } from "../src/state/monitor/alert.ts";
import { CREATE_PARKED_ALERTS, ParkedAlerts } from "../src/state/monitor/parked-alerts.ts";
import { CREATE_METRICS, loadRegistry, saveRegistry } from "../src/state/monitor/registry-table.ts";
import type { Registry } from "../src/state/monitor/registry.ts";
import type { Report, Snapshot } from "../src/state/monitor/report.ts";
import type {
  ListedTenant,
  MonitorRpc,
  TenantNote,
  TenantQuery,
} from "../src/state/monitor/rpc.ts";
import { CREATE_SENT_ALERTS, SentAlerts } from "../src/state/monitor/sent-alerts.ts";
import { CREATE_TENANTS, TenantList } from "../src/state/monitor/tenant-list.ts";
import { Notifier } from "./notifier.ts";
import { Schema } from "./schema.ts";

const MIGRATIONS = [
  CREATE_TENANTS,
  [CREATE_METRICS, CREATE_SENT_ALERTS, CREATE_NOTICES].join(";"),
  `${ADD_NOTICE_WAITS};${CREATE_PARKED_ALERTS}`,
];
/** Reports that come closer together than this share one write. */
const COMMIT_INTERVAL_MS = 100;

/** The gateway's one view across tenants. Isolates report to it, and no proxied request waits for it. */
export abstract class Monitor extends DurableObject<Env> implements MonitorRpc {
  protected abstract readonly loadPolicy: PolicyLoader;
  readonly #schema = new Schema(this.ctx.storage, MIGRATIONS);
  readonly #tenants = new TenantList(this.#schema);
  readonly #sentAlerts = new SentAlerts(this.#schema);
  readonly #parkedAlerts = new ParkedAlerts(this.#schema);
  readonly #notifier = new Notifier(this.#schema, {
    urlOf: () => this.#policy?.alertWebhook,
    keys: () => this.#policy?.webhookKeys ?? [],
    policyVersion: () => this.#policy?.version() ?? "",
  });
  readonly #inbox: Report[] = [];
  #registry: Registry | undefined;
  #commit: Promise<void> | undefined;
  #committedAtMs = -Infinity;
  /** Whether this instance has seen to the alerts that an earlier one left waiting. */
  #hasResumed = false;

  merge(reports: readonly Report[]): Promise<void> {
    this.#inbox.push(...reports);
    const delayMs = Math.min(
      this.#committedAtMs + COMMIT_INTERVAL_MS - Date.now(),
      COMMIT_INTERVAL_MS,
    );
    return (this.#commit ??= scheduler.wait(Math.max(0, delayMs)).then(() => {
      this.#commit = undefined;
      this.#mergeInbox((this.#committedAtMs = Date.now()));
    }));
  }

  readMetrics(): Snapshot {
    return this.#load().read(Date.now());
  }

  noteTenant(note: TenantNote): void {
    this.#tenants.note(note, Date.now());
  }

  removeTenant(tenant: string): void {
    this.#change((registry) => {
      this.#tenants.remove(tenant);
      registry.removeTenant(tenant);
    });
  }

  listTenants(query: TenantQuery): ListedTenant[] {
    return this.#tenants.list(query, Date.now());
  }

  override alarm(): void {
    this.#sendAlerts();
  }

  /** A gateway whose policy has errors is still watched. */
  get #policy(): Policy | undefined {
    const parsed = this.loadPolicy(this.env);
    return "policy" in parsed ? parsed.policy : undefined;
  }

  #mergeInbox(nowMs: number): void {
    const reports = this.#inbox.splice(0);
    this.#change((registry) => {
      for (const report of reports) {
        if (!registry.merge(report, nowMs)) continue;
        this.#tenants.report(report.tenants, nowMs);
        for (const alert of report.alerts) this.#raise(alert, nowMs);
      }
    });
    if (!this.#hasResumed || reports.some(({ alerts }) => alerts.length > 0)) this.#sendAlerts();
  }

  #raise(alert: Alert, nowMs: number): void {
    if (this.#policy?.alertWebhook === undefined) this.#parkedAlerts.add(alert, nowMs);
    else this.#queue(alert, nowMs, nowMs);
  }

  #queue(alert: Alert, raisedAtMs: number, nowMs: number): void {
    if (!this.#sentAlerts.add(alert, nowMs)) return;
    const { type, text, data } = alert;
    const id = `msg_${crypto.randomUUID()}`;
    const body = JSON.stringify({ type, timestamp: toTime(raisedAtMs), text, data });
    this.#notifier.add({ id, route: "", body });
    const { tenant, jobId, upstream, limit } = subjectOf({ body });
    log("alert", { type, event_id: id, job_id: jobId, tenant, upstream, limit });
  }

  #sendAlerts(): void {
    const policy = this.#policy;
    const nowMs = Date.now();
    this.#hasResumed = true;
    if (policy?.alertWebhook !== undefined)
      this.#schema.transact(() => {
        for (const { alert, raisedAtMs } of this.#parkedAlerts.takeRecent(nowMs))
          this.#queue(alert, raisedAtMs, nowMs);
      });
    // A policy with errors is waited out. Having no address, it would have the alerts thrown away.
    for (const sending of policy ? this.#notifier.sendDue() : [])
      this.ctx.waitUntil(sending.then(() => this.#sendAlerts()));

    const checkMs = this.#parkedAlerts.hasRecent(nowMs) ? nowMs + DEPLOY_CHECK_MS : Infinity;
    const wakeMs = Math.min(this.#notifier.nextDueMs ?? Infinity, checkMs);
    if (wakeMs < Infinity)
      void this.ctx.storage.setAlarm(policy ? wakeMs : nowMs + BAD_POLICY_WAIT_MS);
  }

  /** Memory never runs ahead of storage, or a counter could be seen to go back. */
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
