import { log } from "../../lib/util/log.ts";
import { toTime } from "../../lib/util/time.ts";
import { BAD_POLICY_WAIT_MS } from "../../policy/load.ts";
import type { Policy } from "../../policy/policy.ts";
import { DEPLOY_CHECK_MS } from "../jobs/job.ts";
import { Notifier } from "../jobs/notifier.ts";
import { subjectOf } from "../jobs/webhook-events.ts";
import type { Database } from "../storage/database.ts";
import type { Platform } from "../storage/platform.ts";
import type { Alert } from "./alert.ts";
import { ParkedAlerts } from "./parked-alerts.ts";
import { SentAlerts } from "./sent-alerts.ts";

/** Sends each alert once to the policy's webhook. While there is none, it parks them for a deploy. */
export class AlertOutbox {
  readonly #database: Database;
  readonly #policy: () => Policy | undefined;
  readonly #parked: ParkedAlerts;
  readonly #notifier: Notifier;

  /** `policy` returns nothing while the policy has errors. */
  constructor(database: Database, platform: Platform, policy: () => Policy | undefined) {
    this.#database = database;
    this.#policy = policy;
    this.#parked = new ParkedAlerts(database);
    this.#notifier = new Notifier(database, {
      ...platform,
      urlOf: () => policy()?.alertWebhook,
      keys: () => policy()?.webhookKeys ?? [],
      policyVersion: () => policy()?.version() ?? "",
    });
  }

  raise(alert: Alert, nowMs: number, raisedAtMs = nowMs): void {
    if (this.#policy()?.alertWebhook === undefined) return this.#parked.add(alert, nowMs);
    if (!new SentAlerts(this.#database).add(alert, nowMs)) return;
    const { type, text, data } = alert;
    const id = `msg_${crypto.randomUUID()}`;
    const body = JSON.stringify({ type, timestamp: toTime(raisedAtMs), text, data });
    this.#notifier.add({ id, route: "", body });
    const { tenant, jobId, upstream, limit } = subjectOf({ body });
    log("alert", { type, event_id: id, job_id: jobId, tenant, upstream, limit });
  }

  /** Begins to send what is due, and returns one promise for each post. */
  sendDue(nowMs: number): Promise<void>[] {
    const policy = this.#policy();
    if (policy?.alertWebhook !== undefined)
      this.#database.transact(() => {
        for (const it of this.#parked.takeRecent(nowMs)) this.raise(it.alert, nowMs, it.raisedAtMs);
      });
    // A policy with errors is waited out. Having no address, it would have the alerts thrown away.
    return policy ? this.#notifier.sendDue() : [];
  }

  /** When to call `sendDue` again. Infinity if nothing waits. */
  nextWakeMs(nowMs: number): number {
    const checkMs = this.#parked.hasRecent(nowMs) ? nowMs + DEPLOY_CHECK_MS : Infinity;
    const wakeMs = Math.min(this.#notifier.nextDueMs ?? Infinity, checkMs);
    return this.#policy() || wakeMs === Infinity ? wakeMs : nowMs + BAD_POLICY_WAIT_MS;
  }
}
