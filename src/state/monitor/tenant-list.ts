import { tenantIdOf } from "../../lib/util/names.ts";
import { MINUTE_MS } from "../../lib/util/units.ts";
import { Table } from "../storage/database.ts";
import { Directory } from "./directory.ts";
import type { ListedTenant, TenantNote, TenantQuery } from "./rpc.ts";
import { firstRecentMinute, recentMinutes, type Minute, type Sighting } from "./sightings.ts";
import { addTraffic, NO_TRAFFIC } from "./traffic.ts";

export const LISTED_TENANTS_MAX = 10_000;

/** The table of tenants. `changed_ms` is the last traffic or note, when `plan` was known to be true. */
export const CREATE_TENANTS = `
  CREATE TABLE tenants (
    id TEXT PRIMARY KEY,
    plan TEXT NOT NULL,
    suspended INTEGER NOT NULL DEFAULT 0,
    changed_ms INTEGER NOT NULL,
    seen_ms INTEGER,
    minutes TEXT NOT NULL DEFAULT '[]'
  ) WITHOUT ROWID;`;

interface Row extends Pick<ListedTenant, "id" | "plan" | "rank"> {
  readonly suspended: number;
  readonly seen_ms: number | null;
  readonly minutes: string;
}

/** The tenants that were seen or changed most lately, each with its last minutes of traffic. */
export class TenantList extends Table {
  readonly #directory = new Directory(this.database);

  file(sightings: readonly Sighting[], nowMs: number): void {
    const newcomers = sightings.filter((sighting) => this.#add(sighting, nowMs));
    if (newcomers.length > 0) this.#trim(nowMs);
  }

  note({ tenant, plan, suspended }: TenantNote, nowMs: number): void {
    const upsert = `INSERT INTO tenants (id, plan, suspended, changed_ms) VALUES (?1, ?2, ?3, ?4)
      ON CONFLICT DO UPDATE SET plan = ?2, suspended = ?3, changed_ms = ?4`;
    this.database.write(upsert, tenantIdOf(tenant), plan, Number(suspended), nowMs);
    this.#trim(nowMs);
  }

  addIfAbsent(tenant: string, plan: string, nowMs: number): void {
    const id = tenantIdOf(tenant);
    if (this.database.value("SELECT 1 FROM tenants WHERE id = ?", id) === undefined)
      this.note({ tenant, plan, suspended: false }, nowMs);
  }

  remove(tenant: string): void {
    this.database.erase("DELETE FROM tenants WHERE id = ?", tenantIdOf(tenant));
    this.#directory.remove(tenant, false);
  }

  list({ search, id: onlyId, order, after, rowsMax }: TenantQuery, nowMs: number): ListedTenant[] {
    const rows = this.database.rows<Row>(
      `SELECT * FROM (
         SELECT *, CASE WHEN ?1 AND seen_ms >= ?2 * ${MINUTE_MS} THEN (
           SELECT total(value ->> 'requests') FROM json_each(minutes) WHERE value ->> 'minute' >= ?2
         ) ELSE 0 END AS rank
         FROM tenants WHERE instr(lower(id), lower(?3)) > 0 AND (?7 IS NULL OR id = ?7)
       ) WHERE ?4 IS NULL OR rank < ?4 OR (rank = ?4 AND id > ?5)
       ORDER BY rank DESC, id LIMIT ?6`,
      Number(order === "traffic"),
      firstRecentMinute(nowMs),
      search,
      after?.rank,
      after?.id,
      rowsMax,
      onlyId,
    );
    return rows.map(({ id, plan, suspended, seen_ms: seenMs, minutes, rank }) => ({
      id,
      plan,
      rank,
      suspended: suspended === 1,
      lastSeenAtMs: seenMs ?? undefined,
      recent: recentMinutes(JSON.parse(minutes) as Minute[], nowMs).reduce(addTraffic, NO_TRAFFIC),
    }));
  }

  /** Adds one tenant's traffic, and returns whether the tenant is new to the list. */
  #add({ tenant, plan, seenMs, minutes: added }: Sighting, nowMs: number): boolean {
    const id = tenantIdOf(tenant);
    const stored = this.database.value<string>("SELECT minutes FROM tenants WHERE id = ?", id);
    const minutes = recentMinutes([...(JSON.parse(stored ?? "[]") as Minute[]), ...added], nowMs);
    // A report may be older than the operator's last change of plan.
    const upsert = `INSERT INTO tenants (id, plan, changed_ms, seen_ms, minutes)
      VALUES (?1, ?2, ?3, ?3, ?4) ON CONFLICT DO UPDATE SET
        plan = CASE WHEN ?3 > changed_ms THEN ?2 ELSE plan END,
        changed_ms = max(changed_ms, ?3), seen_ms = max(coalesce(seen_ms, 0), ?3), minutes = ?4`;
    this.database.write(upsert, id, plan, seenMs, JSON.stringify(minutes));
    return stored === undefined;
  }

  /** Cuts the list to its bound. Suspended tenants go last: a report would bring one back without that mark. */
  #trim(nowMs: number): void {
    const excess =
      (this.database.value<number>("SELECT count(*) FROM tenants") ?? 0) - LISTED_TENANTS_MAX;
    if (excess <= 0) return;
    const dropped = this.database.rows<Pick<Row, "id" | "seen_ms">>(
      `DELETE FROM tenants WHERE id IN (SELECT id FROM tenants ORDER BY suspended, changed_ms LIMIT ?)
       RETURNING id, seen_ms`,
      excess,
    );
    for (const { id, seen_ms: seenMs } of dropped)
      if (seenMs !== null) this.#directory.add(id, seenMs, false, nowMs);
  }
}
