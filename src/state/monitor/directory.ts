import { tenantIdOf } from "../../lib/util/names.ts";
import { DAY_MS } from "../../lib/util/units.ts";
import { Table } from "../storage/database.ts";
import { HISTORY_MS } from "../usage/intervals.ts";
import type { DirectoryQuery } from "./rpc.ts";

/** A tenant has no usage after its `until_ms`. `is_charged` marks an entry that its own object keeps. */
export const CREATE_DIRECTORY = `
  CREATE TABLE directory (
    id TEXT PRIMARY KEY,
    until_ms INTEGER NOT NULL,
    is_charged INTEGER NOT NULL
  ) WITHOUT ROWID;
  CREATE INDEX directory_by_end ON directory (until_ms);`;

/**
 * Finds every tenant that may have usage. It has no cap, and an entry lasts as long as the usage.
 * Its table holds the tenants that were charged, and those that fell off the `TenantList`.
 */
export class Directory extends Table {
  add(id: string, untilMs: number, isCharged: boolean, nowMs: number): void {
    const upsert = `INSERT INTO directory VALUES (?1, ?2, ?3)
      ON CONFLICT DO UPDATE SET until_ms = max(until_ms, ?2), is_charged = max(is_charged, ?3)`;
    this.database.write(upsert, id, untilMs, Number(isCharged));
    // Each addition takes out more than itself, so expired entries cannot pile up.
    this.database.erase(
      "DELETE FROM directory WHERE id IN (SELECT id FROM directory WHERE until_ms < ? LIMIT 4)",
      nowMs - HISTORY_MS - DAY_MS,
    );
  }

  /** Takes a tenant out. A charged one goes only if its own object asks, as it may have been charged anew. */
  remove(tenant: string, isByOwnObject: boolean): void {
    const query = "DELETE FROM directory WHERE id = ? AND is_charged <= ?";
    this.database.erase(query, tenantIdOf(tenant), Number(isByOwnObject));
  }

  /** Lists ids in order. A report's time is only near that of its usage, so a day more is taken. */
  list({ firstId, sinceMs, rowsMax }: DirectoryQuery): string[] {
    const rows = this.database.rows<{ id: string }>(
      `SELECT id FROM directory WHERE id >= ?1 AND +until_ms >= ?2
       UNION SELECT id FROM tenants WHERE id >= ?1 AND seen_ms >= ?2 ORDER BY id LIMIT ?3`,
      firstId,
      sinceMs - DAY_MS,
      rowsMax,
    );
    return rows.map(({ id }) => id);
  }
}
