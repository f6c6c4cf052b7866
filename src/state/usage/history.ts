import { Table } from "../storage/database.ts";
import { OTHER, sumCounts, type Counts } from "./counts.ts";
import {
  DIMENSIONS,
  mergeGroups,
  namesOf,
  UNNAMED,
  type Dimension,
  type Group,
  type UsageLine,
} from "./groups.ts";
import {
  HISTORY_MS,
  INTERVAL_NAMES,
  INTERVALS,
  periodStartMs,
  type IntervalName,
  type ReportInterval,
  type Span,
} from "./intervals.ts";
import type { UsageBatch } from "./rpc.ts";

/**
 * The columns that hold JSON groups. `total` has one group, and comes first to be read alone.
 * A group in `all` is named by the JSON of its names in every dimension.
 */
const COLUMNS = ["total", ...DIMENSIONS, "all"] as const;
type Column = (typeof COLUMNS)[number];

export const CREATE_USAGE = `
  CREATE TABLE usage (
    slot INTEGER PRIMARY KEY,
    start_ms INTEGER NOT NULL,
    batch_ids TEXT NOT NULL,
    total TEXT NOT NULL,
    by_route TEXT NOT NULL,
    by_model TEXT NOT NULL,
    by_tool TEXT NOT NULL,
    by_user TEXT NOT NULL,
    by_key TEXT NOT NULL
  );`;
/** It is null in the rows of release 0.1, which counted each dimension alone. */
export const ADD_USAGE_BY_ALL = "ALTER TABLE usage ADD COLUMN by_all TEXT;";

const OPEN_SLOT = 0;
const FIRST_SLOTS: Readonly<Record<IntervalName, number>> = {
  minute: 100_000,
  hour: 200_000,
  day: 300_000,
};
const BATCH_IDS_KEPT = 32;
const MARK_INTERVAL_MS = 30 * INTERVALS.day.lengthMs;

interface Period {
  readonly startMs: number;
  /** The groups of each column, in the order of `COLUMNS`. */
  readonly columns: readonly (readonly Group[])[];
  readonly batchIds?: readonly string[];
}

/** A stored period that had traffic. A month has one for each such day. */
export interface StoredPeriod {
  /** The start of the report's period that this one is in. */
  readonly startMs: number;
  readonly total: Counts;
  /** Reads the groups, each with its names in `dimensions`. Several may have the same. */
  readonly lines: (dimensions: readonly Dimension[]) => UsageLine[];
}

type Row = Record<string, string | null> & { start_ms: number; batch_ids: string };

function sqlName(column: Column): string {
  return column === "total" ? column : `by_${column}`;
}

function slotOf(interval: IntervalName, startMs: number): number {
  const { lengthMs, periodsKept } = INTERVALS[interval];
  return FIRST_SLOTS[interval] + ((startMs / lengthMs) % periodsKept);
}

function columnsOf(lines: readonly UsageLine[]): Group[][] {
  return [
    lines.map(({ counts }) => [UNNAMED, counts]),
    ...DIMENSIONS.map((_, at) =>
      lines.map(({ names, counts }): Group => [names[at] ?? UNNAMED, counts]),
    ),
    lines.map(({ names, counts }) => [JSON.stringify(names), counts]),
  ];
}

/** A row's groups in one column. Where `all` is missing, `known` is the one dimension that divides it. */
function groupsIn(row: Row, column: Column, known: Dimension): Group[] {
  const json = row[sqlName(column)];
  if (typeof json === "string") return JSON.parse(json) as Group[];
  const groups = JSON.parse(row[sqlName(known)] ?? "[]") as Group[];
  return groups.map(([name, counts]) => [JSON.stringify(namesOf({ [known]: name })), counts]);
}

/** Adds usage to a stored period. If `stored` is an older period, it has expired, and is replaced. */
function merge(stored: Period | undefined, { startMs, columns, batchIds = [] }: Period): Period {
  const earlier = stored?.startMs === startMs ? stored : undefined;
  return {
    startMs,
    columns: columns.map((groups, at) => mergeGroups([...(earlier?.columns[at] ?? []), ...groups])),
    batchIds: [...(earlier?.batchIds ?? []), ...batchIds].slice(-BATCH_IDS_KEPT),
  };
}

/**
 * A tenant's requests that were not charged, and all that release 0.1 counted, in one table.
 * A batch rewrites one row, the open minute. When a later minute
 * begins, that row is folded into its minute, hour and day. A lone batch goes straight to those
 * three. Each interval has a ring of slots as long as its retention, so the table is bounded
 * without the cost of deleting.
 */
export class UsageHistory extends Table {
  record({ id, lines }: UsageBatch, nowMs: number): void {
    const { open, startMs, minute, knownIds } = this.#latest(nowMs);
    if (knownIds.includes(id)) return;

    const batch = { startMs, columns: columnsOf(lines), batchIds: [id] };
    const isOpen = Boolean(open?.columns[0]?.length);
    if (open && isOpen && open.startMs < startMs) this.#fold(open);
    const isLone = open && isOpen ? open.startMs < startMs - INTERVALS.minute.lengthMs : !minute;
    if (!isLone) return this.#save(OPEN_SLOT, merge(open, batch));

    this.#fold(batch);
    // The row stays, empty: after a rollback, an earlier release knows by it that there is a history.
    if (isOpen || startMs - (open?.startMs ?? -Infinity) > MARK_INTERVAL_MS)
      this.#save(OPEN_SLOT, { startMs, columns: columnsOf([]) });
  }

  knows(batchId: string, nowMs: number): boolean {
    return this.#latest(nowMs).knownIds.includes(batchId);
  }

  /** The periods of a span, oldest first. Their groups are read only when asked for. */
  periods(interval: ReportInterval, span: Span): StoredPeriod[] {
    const stored = interval === "month" ? "day" : interval;
    return [...this.#totals(stored, span)].map(([startMs, total]) => ({
      startMs: periodStartMs(interval, startMs),
      total,
      lines: ([first, ...rest]) =>
        first ? this.#lines(stored, startMs, first, rest) : [{ names: [], counts: total }],
    }));
  }

  get isEmpty(): boolean {
    return this.database.value("SELECT 1 FROM usage LIMIT 1") === undefined;
  }

  /** When the last of the history expires. Nothing if there is none. */
  keptUntilMs(): number | undefined {
    const query = "SELECT max(start_ms) FROM usage WHERE slot = ? OR slot >= ?";
    const lastMs = this.database.value<number>(query, OPEN_SLOT, FIRST_SLOTS.day);
    return lastMs === undefined ? undefined : periodStartMs("day", lastMs) + HISTORY_MS;
  }

  /** Deletes the history once all of it has expired. */
  sweep(nowMs: number): void {
    if ((this.keptUntilMs() ?? Infinity) <= nowMs) this.database.erase("DELETE FROM usage");
  }

  /** The open minute, the minute that a batch would now go to, and the batches of the last two. */
  #latest(nowMs: number): { open?: Period; startMs: number; minute?: Period; knownIds: string[] } {
    const open = this.#load(OPEN_SLOT);
    // If the clock steps back, the open minute stays open.
    const startMs = Math.max(periodStartMs("minute", nowMs), open?.startMs ?? 0);
    const [minute, previous] = [startMs, startMs - INTERVALS.minute.lengthMs].map((atMs) => {
      const stored = this.#load(slotOf("minute", atMs));
      return stored?.startMs === atMs ? stored : undefined;
    });
    const knownIds = [previous, minute, open].flatMap((period) => period?.batchIds ?? []);
    return { open, startMs, minute, knownIds };
  }

  #fold(minute: Period): void {
    for (const interval of INTERVAL_NAMES) {
      const startMs = periodStartMs(interval, minute.startMs);
      const slot = slotOf(interval, startMs);
      this.#save(slot, merge(this.#load(slot), { ...minute, startMs }));
    }
  }

  /** Reads each period that had traffic, by its start, oldest first. */
  #totals(interval: IntervalName, { fromMs, toMs }: Span): Map<number, Counts> {
    const firstSlot = FIRST_SLOTS[interval];
    const rows = this.database.rows<{ start_ms: number; total: string }>(
      `SELECT start_ms, total FROM usage
       WHERE (slot = ? OR slot BETWEEN ? AND ?) AND start_ms >= ? AND start_ms < ? ORDER BY start_ms`,
      OPEN_SLOT,
      firstSlot,
      firstSlot + INTERVALS[interval].periodsKept,
      fromMs,
      toMs,
    );
    const totals = new Map<number, Counts>();
    for (const row of rows) {
      const startMs = periodStartMs(interval, row.start_ms);
      const parts = (JSON.parse(row.total) as Group[]).map(([, counts]) => counts);
      const folded = totals.get(startMs);
      totals.set(startMs, sumCounts(folded ? [folded, ...parts] : parts));
    }
    return totals;
  }

  #lines(
    interval: IntervalName,
    startMs: number,
    first: Dimension,
    rest: readonly Dimension[],
  ): UsageLine[] {
    const column = rest.length > 0 ? "all" : first;
    const rows = this.database.rows<Row>(
      "SELECT * FROM usage WHERE slot IN (?, ?) AND start_ms >= ? AND start_ms < ?",
      OPEN_SLOT,
      slotOf(interval, startMs),
      startMs,
      startMs + INTERVALS[interval].lengthMs,
    );
    const groups = rows.flatMap((row) => groupsIn(row, column, first));
    if (column !== "all")
      return mergeGroups(groups).map(([name, counts]) => ({
        names: [name.toWellFormed()],
        counts,
      }));
    return groups.map(([name, counts]) => {
      const all = name === OTHER ? [] : (JSON.parse(name) as string[]);
      const names = [first, ...rest].map((it) => all[DIMENSIONS.indexOf(it)] ?? OTHER);
      return { names, counts };
    });
  }

  #load(slot: number): Period | undefined {
    const [row] = this.database.rows<Row>("SELECT * FROM usage WHERE slot = ?", slot);
    if (!row) return undefined;
    return {
      startMs: row.start_ms,
      batchIds: JSON.parse(row.batch_ids) as string[],
      columns: COLUMNS.map((column) => groupsIn(row, column, "user")),
    };
  }

  #save(slot: number, { startMs, batchIds = [], columns }: Period): void {
    const texts = [batchIds, ...columns].map((value) => JSON.stringify(value));
    const insert = "INSERT OR REPLACE INTO usage VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
    this.database.write(insert, slot, startMs, ...texts);
  }
}
