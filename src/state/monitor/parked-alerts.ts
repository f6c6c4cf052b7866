import { DEPLOY_MS_MAX } from "../jobs/job.ts";
import { Table } from "../storage/database.ts";
import type { Alert } from "./alert.ts";

export const CREATE_PARKED_ALERTS = `
  CREATE TABLE parked_alerts (
    id TEXT NOT NULL UNIQUE,
    raised_at_ms INTEGER NOT NULL,
    until_ms INTEGER NOT NULL,
    alert TEXT NOT NULL
  );
  CREATE INDEX parked_alerts_by_end ON parked_alerts (until_ms)`;

/** The most alerts that are parked. One is forgotten once this many later ones have come. */
export const PARKED_ALERTS_MAX = 10_000;

export interface RaisedAlert {
  readonly alert: Alert;
  readonly raisedAtMs: number;
}

/**
 * The alerts that came while the Monitor had no webhook. A deploy may be bringing it one. Each is
 * parked once however often it is raised, so a gateway that wants no alerts pays little for this.
 */
export class ParkedAlerts extends Table {
  add(alert: Alert, nowMs: number): void {
    const id = `${alert.type} ${alert.key}`;
    this.database.erase("DELETE FROM parked_alerts WHERE until_ms <= ?", nowMs);
    const insert = "INSERT OR IGNORE INTO parked_alerts VALUES (?, ?, ?, ?)";
    this.database.write(insert, id, nowMs, nowMs + alert.mutesForMs, JSON.stringify(alert));
    const overflow = `DELETE FROM parked_alerts
      WHERE rowid <= (SELECT max(rowid) FROM parked_alerts) - ?`;
    this.database.erase(overflow, PARKED_ALERTS_MAX);
  }

  /** Whether the latest alert could have been raised during a deploy that is still under way. */
  hasRecent(nowMs: number): boolean {
    const query = "SELECT raised_at_ms FROM parked_alerts ORDER BY rowid DESC LIMIT 1";
    return (this.database.value<number>(query) ?? -Infinity) > nowMs - DEPLOY_MS_MAX;
  }

  /** Forgets all parked alerts, and returns the recent ones, oldest first. */
  takeRecent(nowMs: number): RaisedAlert[] {
    const rows = this.database.rows<{ alert: string; raised_at_ms: number }>(
      "SELECT alert, raised_at_ms FROM parked_alerts WHERE raised_at_ms > ? ORDER BY rowid",
      nowMs - DEPLOY_MS_MAX,
    );
    this.database.erase("DELETE FROM parked_alerts");
    return rows.map((row) => ({
      alert: JSON.parse(row.alert) as Alert,
      raisedAtMs: row.raised_at_ms,
    }));
  }
}
