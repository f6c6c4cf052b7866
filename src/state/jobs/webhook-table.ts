import { Table } from "../storage/database.ts";
import type { ReceiverPause, WebhookEvent } from "./webhook-events.ts";

export const CREATE_WEBHOOK_EVENTS = `
  CREATE TABLE notices (
    id TEXT PRIMARY KEY,
    route TEXT NOT NULL,
    body TEXT NOT NULL,
    tries INTEGER NOT NULL,
    due_at_ms INTEGER NOT NULL
  );
  CREATE INDEX notices_by_due ON notices (due_at_ms)`;

export const ADD_WEBHOOK_WAITS = `
  ALTER TABLE notices ADD COLUMN parked_under TEXT;
  CREATE INDEX notices_parked ON notices (parked_under) WHERE parked_under IS NOT NULL;
  CREATE TABLE receiver_pauses (
    route TEXT PRIMARY KEY,
    policy_version TEXT NOT NULL,
    until_ms INTEGER NOT NULL,
    is_gone INTEGER NOT NULL
  ) WITHOUT ROWID`;

/** The most webhook events that wait. One is dropped once this many later ones have been made. */
export const WEBHOOK_EVENTS_MAX = 10_000;

export interface StoredWebhookEvent extends WebhookEvent {
  /** The version of a policy that had no address for the event, which waits for another, until it is due. */
  readonly parkedUnder: string | null;
}

/** Webhook events that have yet to be delivered. Their address stays in the policy, as it may hold a secret. */
export class WebhookTable extends Table {
  /** Stores an event, and returns those that it pushes out. */
  add(
    { id, route, body }: Omit<WebhookEvent, "tries">,
    dueAtMs: number,
    parkedUnder?: string,
  ): WebhookEvent[] {
    const insert = "INSERT OR IGNORE INTO notices VALUES (?, ?, ?, 0, ?, ?)";
    this.database.write(insert, id, route, body, dueAtMs, parkedUnder);
    const overflow = `DELETE FROM notices WHERE rowid <= (SELECT max(rowid) FROM notices) - ?
      RETURNING id, route, body, tries`;
    return this.database.rows<WebhookEvent>(overflow, WEBHOOK_EVENTS_MAX);
  }

  firstDue(nowMs: number): StoredWebhookEvent | undefined {
    const query = `SELECT id, route, body, tries, parked_under AS parkedUnder FROM notices
      WHERE due_at_ms <= ? ORDER BY due_at_ms LIMIT 1`;
    return this.database.rows<StoredWebhookEvent>(query, nowMs)[0];
  }

  nextDueMs(): number | undefined {
    return this.database.value("SELECT min(due_at_ms) FROM notices");
  }

  postpone({ id, tries }: WebhookEvent, dueAtMs: number, parkedUnder?: string): void {
    const update = "UPDATE notices SET tries = ?, due_at_ms = ?, parked_under = ? WHERE id = ?";
    this.database.erase(update, tries, dueAtMs, parkedUnder, id);
  }

  remove({ id }: WebhookEvent): void {
    this.database.erase("DELETE FROM notices WHERE id = ?", id);
  }

  hasParked(): boolean {
    const query = "SELECT 1 FROM notices WHERE parked_under IS NOT NULL LIMIT 1";
    return this.database.value(query) === 1;
  }

  /** Makes due all events that were parked under another policy than this one. */
  unpark(policyVersion: string, nowMs: number): void {
    const update = `UPDATE notices SET due_at_ms = ?, parked_under = NULL
      WHERE parked_under IS NOT NULL AND parked_under != ?`;
    this.database.erase(update, nowMs, policyVersion);
  }

  /** Reads a route's pause. It ends with its policy, as the next may name another receiver. */
  pauseOf(route: string, policyVersion: string, nowMs: number): ReceiverPause | undefined {
    const query = `SELECT until_ms, is_gone FROM receiver_pauses
      WHERE route = ? AND policy_version = ? AND until_ms > ?`;
    type Row = Record<"until_ms" | "is_gone", number>;
    const [row] = this.database.rows<Row>(query, route, policyVersion, nowMs);
    return row && { untilMs: row.until_ms, isGone: row.is_gone === 1 };
  }

  /** Pauses an event's route. It reads the event's row, so an answer after a deletion stores nothing. */
  pause({ id }: WebhookEvent, policyVersion: string, { untilMs, isGone }: ReceiverPause): void {
    const insert =
      "INSERT OR REPLACE INTO receiver_pauses SELECT route, ?, ?, ? FROM notices WHERE id = ?";
    this.database.erase(insert, policyVersion, untilMs, Number(isGone), id);
  }
}
