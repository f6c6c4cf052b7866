import { Table } from "../storage/database.ts";
import type { Alert } from "./alert.ts";

export const CREATE_SENT_ALERTS = `
  CREATE TABLE sent_alerts (id TEXT PRIMARY KEY, until_ms INTEGER NOT NULL) WITHOUT ROWID;
  CREATE INDEX sent_alerts_by_end ON sent_alerts (until_ms)`;

/** The most alerts that are remembered. Beyond it, those that end soonest could be sent again. */
const SENT_ALERTS_MAX = 100_000;

/** The alerts that have been sent, for as long as each may be raised again. */
export class SentAlerts extends Table {
  #count: number | undefined;

  /** Marks an alert as sent, and returns whether it is new. */
  add({ type, key, mutesForMs }: Alert, nowMs: number): boolean {
    const database = this.database;
    const id = `${type} ${key}`;
    if (database.value("SELECT 1 FROM sent_alerts WHERE id = ?", id) !== undefined) return false;
    this.#count ??= database.value<number>("SELECT count(*) FROM sent_alerts") ?? 0;
    const expired =
      database.value<number>("SELECT count(*) FROM sent_alerts WHERE until_ms <= ?", nowMs) ?? 0;
    const surplus = Math.max(expired, this.#count + 1 - SENT_ALERTS_MAX);
    database.erase(
      "DELETE FROM sent_alerts WHERE id IN (SELECT id FROM sent_alerts ORDER BY until_ms LIMIT ?)",
      surplus,
    );
    database.write("INSERT INTO sent_alerts VALUES (?, ?)", id, nowMs + mutesForMs);
    this.#count += 1 - surplus;
    return true;
  }
}
