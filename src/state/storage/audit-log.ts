import { Table } from "./database.ts";

export const CREATE_AUDIT =
  "CREATE TABLE audit (id INTEGER PRIMARY KEY, by_operator INTEGER NOT NULL, record TEXT NOT NULL)";
export const AUDIT_ENTRIES_MAX = 1000;

export const OPERATOR = "operator";
/** The actors whose entries are kept apart, each under its place here plus one. All others share 0. */
const KEPT_APART = [OPERATOR, "billing"];
/** The most entries that a log has, of all actors. */
export const AUDIT_LENGTH_MAX = AUDIT_ENTRIES_MAX * (KEPT_APART.length + 1);

/** Every kind of entry, in a tenant's log, an upstream's and that of `[limits]`. */
export type AuditAction =
  | `limit.${"set" | "delete" | "reset"}`
  | `${"override" | "top_up"}.${"set" | "delete"}`
  | `key.${"create" | "expire" | "team" | "revoke"}`
  | `job.${"cancel" | "retry" | "purge"}`
  | `tenant.${"plan" | "suspended" | "debug" | "unchanged"}`
  | "stream.close"
  | "upstream.update";

export interface Change {
  readonly action: AuditAction;
  readonly target?: string;
  readonly before?: unknown;
  readonly after?: unknown;
  readonly idempotencyKey?: string;
}

export interface AuditEntry extends Change {
  readonly id: number;
  readonly atMs: number;
  readonly actor: string;
}

/** The log of who changed what. The oldest entries make way for new ones, but the operator's, and billing's, only for their own. */
export class AuditLog extends Table {
  add(actor: string, change: Change, nowMs: number): void {
    const id = (this.database.value<number>("SELECT max(id) FROM audit") ?? 0) + 1;
    const entry: AuditEntry = { ...change, id, atMs: nowMs, actor };
    const byOperator = KEPT_APART.indexOf(actor) + 1;
    const insert = "INSERT INTO audit VALUES (?, ?, ?)";
    this.database.write(insert, id, byOperator, JSON.stringify(entry));
    const overflow = `DELETE FROM audit WHERE id IN
      (SELECT id FROM audit WHERE by_operator = ? ORDER BY id DESC LIMIT 1 OFFSET ?)`;
    this.database.erase(overflow, byOperator, AUDIT_ENTRIES_MAX);
  }

  /** Lists entries, newest first. */
  list(limit: number, beforeId: number = Number.MAX_SAFE_INTEGER): AuditEntry[] {
    const query = "SELECT record FROM audit WHERE id < ? ORDER BY id DESC LIMIT ?";
    return this.records(query, beforeId, limit);
  }
}
