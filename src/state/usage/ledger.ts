import type { Charge } from "../../core/cost/charge.ts";
import { isAnonymous } from "../../lib/util/names.ts";
import { DAY_MS, KIB, MIB } from "../../lib/util/units.ts";
import { Table, type Database } from "../storage/database.ts";
import { ChargeSums, SWEEP_ROWS_MAX, type Addend } from "./charge-sums.ts";
import { namesOf, type UsageLine } from "./groups.ts";
import { periodStartMs } from "./intervals.ts";
import { BATCH_IDS_KEPT, type ChargeQuery, type ChargeReading, type StoredCharge } from "./rpc.ts";

/**
 * `position` is the time in microseconds, raised where that keeps it growing. Only a provisional
 * charge has a `hold_id`, so any other writes one row, and no entry in an index.
 */
export const CREATE_CHARGES = `
  CREATE TABLE charges (
    position INTEGER PRIMARY KEY,
    hold_id TEXT,
    request_id TEXT NOT NULL,
    user TEXT,
    record TEXT NOT NULL
  );
  CREATE INDEX provisional_charges ON charges (hold_id) WHERE hold_id IS NOT NULL;`;

export const CHARGES_KEPT_MS = 90 * DAY_MS;
/** The room for a tenant's charges, about 20 million. At 10 GB, every write of its object would fail. */
export const CHARGES_BYTES_MAX = 4096 * MIB;
/** About what a row takes up. */
const ROW_BYTES = "32 + length(CAST(request_id || coalesce(user, '') || record AS BLOB))";
const COLUMNS = "position, request_id, user, record";
/** How many charges are added to the sums at once. Those with the same names share two writes. */
export const FOLD_CHARGES_MAX = 1000;
/** The most charges that one call looks through, so that a search does not hold up the tenant's traffic. */
export const SEARCH_ROWS_MAX = 100_000;
const POSITIONS_PER_MS = 1000;
/** The size at which the counts that wait in the tail are added to the sums. */
const PENDING_CHARS_MAX = 128 * KIB;
const TAIL_KEY = "ledger_tail";

/** How far the sums have come, and what else they do not hold yet. */
interface Tail {
  /** The position of the last charge that they do hold. */
  readonly foldedTo: number;
  /** The size of the charges up to that one. */
  readonly foldedBytes: number;
  /** What the Workers have counted of metered requests. */
  readonly pending: readonly Addend[];
  readonly batchIds: readonly string[];
}

interface Row {
  readonly position: number;
  readonly request_id: string;
  readonly user: string | null;
  /** The rest of the charge, as JSON. */
  readonly record: string;
}

function parse({ position, request_id: requestId, user, record }: Row): StoredCharge {
  const atMs = Math.floor(position / POSITIONS_PER_MS);
  return { ...(JSON.parse(record) as Charge), position, atMs, requestId, user: user ?? undefined };
}

function totalBytes(rows: readonly { bytes: number }[]): number {
  return rows.reduce((sum, { bytes }) => sum + bytes, 0);
}

function addendOf(charge: Omit<StoredCharge, "position">, sign = 1): Addend {
  const { atMs, tokens, spend = 0 } = charge;
  return { atMs, names: namesOf(charge), tokens: sign * tokens, spend: sign * spend };
}

/** A tenant's charges, one row for each metered call, and the sums that outlast them. */
export class ChargeLedger extends Table {
  readonly #sums: ChargeSums;
  readonly #onCharge: (tenant: string, atMs: number) => void;
  #last: { position: number; unfolded: number } | undefined;

  constructor(database: Database, onCharge: (tenant: string, atMs: number) => void) {
    super(database);
    this.#sums = new ChargeSums(database);
    this.#onCharge = onCharge;
  }

  /**
   * Stores a charge. It replaces the provisional charge of the same id, and keeps that one's time.
   * An anonymous tenant has no reports, and so no rows.
   */
  record(charge: Charge, nowMs: number): void {
    const { id, tenant, requestId, user, isProvisional, ...rest } = charge;
    if (isAnonymous(tenant)) return;
    const earlier = this.#provisional(id);
    const last = (this.#last ??= this.#findLast());
    const position = earlier?.position ?? Math.max(last.position + 1, nowMs * POSITIONS_PER_MS);
    this.database.write(
      "INSERT OR REPLACE INTO charges VALUES (?, ?, ?, ?, ?)",
      position,
      isProvisional ? id : undefined,
      requestId,
      user,
      JSON.stringify(rest),
    );
    if (!earlier) {
      last.position = position;
      if (++last.unfolded >= FOLD_CHARGES_MAX) this.#fold();
    } else if (position <= this.#tail.foldedTo) {
      this.#sums.add([addendOf(earlier, -1), addendOf({ ...charge, atMs: earlier.atMs })]);
    }
    this.#onCharge(tenant, position / POSITIONS_PER_MS);
  }

  /** Counts a batch's admitted requests beside their charges, with any cost that no charge holds. */
  count(batchId: string, lines: readonly UsageLine[], nowMs: number): void {
    const tail = this.#tail;
    if (tail.batchIds.includes(batchId)) return;
    const atMs = periodStartMs("minute", nowMs);
    const pending = [...tail.pending];
    const places = new Map(pending.map((it, at) => [JSON.stringify([it.atMs, it.names]), at]));
    for (const { names, counts } of lines) {
      const { requests, refused, successes, tokens, spend } = counts;
      // Money stays in lines of its own, as only the sums add it exactly.
      const at = tokens + spend === 0 ? places.get(JSON.stringify([atMs, names])) : undefined;
      const earlier = pending[at ?? -1];
      pending[at ?? pending.length] = {
        atMs,
        names,
        requests: requests - refused + (earlier?.requests ?? 0),
        successes: successes + (earlier?.successes ?? 0),
        tokens: earlier?.tokens ?? tokens,
        spend: earlier?.spend ?? spend,
      };
    }
    const batchIds = [...tail.batchIds, batchId].slice(-BATCH_IDS_KEPT);
    const grown = { ...tail, pending, batchIds };
    if (JSON.stringify(pending).length > PENDING_CHARS_MAX) this.#fold(grown);
    else this.database.put(TAIL_KEY, grown);
  }

  /** The sums, with all that has been recorded. */
  currentSums(): ChargeSums {
    this.database.transact(() => this.#fold());
    return this.#sums;
  }

  /** Lists charges in the order of their times. */
  list(query: ChargeQuery, nowMs: number): ChargeReading {
    const { user, team, requestId, after, isNewestFirst, rowsMax } = query;
    const fromMs = Math.max(query.fromMs ?? 0, nowMs - CHARGES_KEPT_MS);
    const [above = 0, below = Number.MAX_SAFE_INTEGER] = isNewestFirst ? [0, after] : [after];
    const first = Math.max(above + 1, fromMs * POSITIONS_PER_MS);
    const last = Math.min((query.toMs ?? Infinity) * POSITIONS_PER_MS, below) - 1;
    const order = `ORDER BY position ${isNewestFirst ? "DESC" : "ASC"}`;
    const span = "FROM charges WHERE position BETWEEN ?1 AND ?2";
    const stoppedAt =
      (user ?? team ?? requestId) === undefined
        ? undefined
        : this.database.value<number>(
            `SELECT position ${span} ${order} LIMIT 1 OFFSET ${SEARCH_ROWS_MAX - 1}`,
            first,
            last,
          );
    const rows = this.database.rows<Row>(
      `SELECT ${COLUMNS} ${span} AND (?3 IS NULL OR user = ?3) AND (?4 IS NULL OR request_id = ?4)
       AND (?6 IS NULL OR record ->> 'team' = ?6) ${order} LIMIT ?5`,
      ...(isNewestFirst ? [stoppedAt ?? first, last] : [first, stoppedAt ?? last]),
      user,
      requestId,
      rowsMax,
      team,
    );
    return { charges: rows.map(parse), stoppedAt };
  }

  /** When there is next something to delete. It is infinite once the ledger is empty. */
  get sweepAtMs(): number {
    const oldest = this.database.value<number>("SELECT min(position) FROM charges") ?? Infinity;
    const oldestMs = Math.min(oldest / POSITIONS_PER_MS, this.#tail.pending[0]?.atMs ?? Infinity);
    return Math.min(Math.floor(oldestMs) + CHARGES_KEPT_MS + DAY_MS, this.#sums.sweepAtMs);
  }

  /** Deletes a batch of what has expired, if that is due. */
  sweep(nowMs: number): void {
    if (this.sweepAtMs > nowMs) return;
    this.currentSums().sweep(nowMs);
    const tail = this.#tail;
    const freed = this.#deleteOldest((nowMs - CHARGES_KEPT_MS) * POSITIONS_PER_MS, SWEEP_ROWS_MAX);
    if (freed > 0) this.database.put(TAIL_KEY, { ...tail, foldedBytes: tail.foldedBytes - freed });
  }

  get #tail(): Tail {
    return (
      this.database.get<Tail>(TAIL_KEY) ?? {
        foldedTo: 0,
        foldedBytes: 0,
        pending: [],
        batchIds: [],
      }
    );
  }

  #provisional(id: string): StoredCharge | undefined {
    const query = `SELECT ${COLUMNS} FROM charges WHERE hold_id = ?`;
    return this.database.rows<Row>(query, id).map(parse)[0];
  }

  #findLast(): { position: number; unfolded: number } {
    const { foldedTo } = this.#tail;
    const query = `SELECT coalesce(max(position), ?1) AS position, count(*) AS unfolded
      FROM charges WHERE position > ?1`;
    const [last] = this.database.rows<{ position: number; unfolded: number }>(query, foldedTo);
    return last ?? { position: foldedTo, unfolded: 0 };
  }

  /** Adds all that is new to the sums. If the charges have outgrown their room, the oldest go early. */
  #fold(tail = this.#tail): void {
    const rows = this.database.rows<Row & { bytes: number }>(
      `SELECT ${COLUMNS}, ${ROW_BYTES} AS bytes FROM charges WHERE position > ? ORDER BY position`,
      tail.foldedTo,
    );
    if (rows.length + tail.pending.length === 0) return;
    this.#sums.add([...rows.map((row) => addendOf(parse(row))), ...tail.pending]);
    const foldedTo = rows.at(-1)?.position ?? tail.foldedTo;
    let foldedBytes = tail.foldedBytes + totalBytes(rows);
    if (foldedBytes > CHARGES_BYTES_MAX)
      foldedBytes -= this.#deleteOldest(tail.foldedTo + 1, 2 * rows.length);
    this.database.put(TAIL_KEY, { ...tail, foldedTo, foldedBytes, pending: [] });
    this.#last = undefined;
  }

  /** Deletes up to `count` charges before a position, and returns their size. */
  #deleteOldest(before: number, count: number): number {
    const query = `DELETE FROM charges WHERE position IN
      (SELECT position FROM charges WHERE position < ? ORDER BY position LIMIT ?)
      RETURNING ${ROW_BYTES} AS bytes`;
    return totalBytes(this.database.rows(query, before, count));
  }
}
