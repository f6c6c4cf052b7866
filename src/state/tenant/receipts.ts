import { DAY_MS } from "../../lib/util/units.ts";
import { Table } from "../storage/database.ts";

export const CREATE_RECEIPTS = `
  CREATE TABLE receipts (key TEXT PRIMARY KEY, fingerprint TEXT NOT NULL, at_ms INTEGER NOT NULL) WITHOUT ROWID;
  CREATE INDEX receipts_by_time ON receipts (at_ms)`;
export const RECEIPT_MS = 90 * DAY_MS;

/** A change's idempotency key, and a digest of its body. */
export interface Receipt {
  readonly key: string;
  readonly fingerprint: string;
}

/** The idempotency keys of the changes that were made to a tenant in the last 90 days. */
export class Receipts extends Table {
  /** The fingerprint of the change that was made under `key`, if one was. */
  fingerprintOf(key: string, nowMs: number): string | undefined {
    const query = "SELECT fingerprint FROM receipts WHERE key = ? AND at_ms >= ?";
    return this.database.value(query, key, nowMs - RECEIPT_MS);
  }

  /** Stores a receipt, and deletes those that have run out. */
  add({ key, fingerprint }: Receipt, nowMs: number): void {
    this.database.erase("DELETE FROM receipts WHERE at_ms < ?", nowMs - RECEIPT_MS);
    this.database.write("INSERT INTO receipts VALUES (?, ?, ?)", key, fingerprint, nowMs);
  }
}
