import { KIB } from "../../lib/util/units.ts";
import { Table } from "../storage/database.ts";
import { sumCounts, type Counts } from "./counts.ts";
import type { Dimension, UsageLine } from "./groups.ts";
import { FIRST_PAGES, OPEN_PAGE, PAGES_PER_INTERVAL } from "./history-schema.ts";
import {
  HISTORY_MS,
  INTERVAL_NAMES,
  INTERVALS,
  periodStartMs,
  type IntervalName,
  type ReportInterval,
  type Span,
} from "./intervals.ts";
import { linesOf, periodOf, sumPeriods, type Breakdown, type Period } from "./period.ts";
import { BATCH_IDS_KEPT, type UsageBatch } from "./rpc.ts";

/** The size at which a page takes no further period. */
const PAGE_CHARS = 128 * KIB;
/** The requests at which the open page takes no further minute, so that a busy tenant's stays small. */
export const OPEN_REQUESTS_MAX = 500;

/** A stored period that had traffic. A month has one for each such day. */
export interface StoredPeriod {
  /** The start of the report's period that this one is in. */
  readonly startMs: number;
  readonly total: Counts;
  /** Reads the groups, each with its names in `dimensions`. Several may have the same. */
  readonly lines: (dimensions: readonly Dimension[]) => UsageLine[];
}

interface Row {
  readonly page: number;
  readonly last_ms: number;
  readonly batch_ids: string;
  readonly totals: string;
  readonly breakdowns: string;
}

type Totals = (readonly [startMs: number, total: Counts])[];

function periodsIn(row: Row | undefined): Period[] {
  if (!row) return [];
  const breakdowns = JSON.parse(row.breakdowns) as Breakdown[];
  return (JSON.parse(row.totals) as Totals).map(([startMs, total], at) => ({
    startMs,
    total,
    breakdown: breakdowns[at] ?? {},
  }));
}

function batchIdsIn(row: Pick<Row, "batch_ids"> | undefined): string[] {
  return JSON.parse(row?.batch_ids ?? "[]") as string[];
}

function pageRange(interval: IntervalName): [first: number, last: number] {
  return [FIRST_PAGES[interval], FIRST_PAGES[interval] + PAGES_PER_INTERVAL - 1];
}

/** Divides periods into pages. One that is larger than a page has a page to itself. */
function paginate(periods: readonly Period[]): Period[][] {
  const pages: Period[][] = [];
  let chars = Infinity;
  for (const period of periods) {
    const periodChars = JSON.stringify(period).length;
    if (chars + periodChars > PAGE_CHARS) {
      pages.push([]);
      chars = 0;
    }
    pages.at(-1)?.push(period);
    chars += periodChars;
  }
  return pages;
}

function isFull(open: Row, minutes: readonly Period[], nowMs: number): boolean {
  return (
    open.totals.length + open.breakdowns.length >= PAGE_CHARS ||
    minutes.reduce((sum, { total }) => sum + total.requests, 0) >= OPEN_REQUESTS_MAX ||
    nowMs - (minutes[0]?.startMs ?? nowMs) > HISTORY_MS
  );
}

/**
 * A tenant's requests that were not charged, and all that release 0.1 counted. Rows are billed
 * whatever their size, so each is a page of many periods. A batch rewrites only the open page, which
 * holds the latest minutes however far apart they are. Once that is full, it is folded into the
 * pages of minutes, hours and days. A report adds it to those.
 */
export class UsageHistory extends Table {
  record({ id, lines }: UsageBatch, nowMs: number): void {
    const open = this.#lastPage(OPEN_PAGE, OPEN_PAGE);
    const batchIds = batchIdsIn(open);
    if (batchIds.includes(id)) return;

    const minutes = periodsIn(open);
    // If the clock steps back, the latest minute stays open.
    const startMs = Math.max(periodStartMs("minute", nowMs), open?.last_ms ?? 0);
    if (open && open.last_ms < startMs && isFull(open, minutes, nowMs))
      this.#fold(minutes.splice(0), nowMs);
    minutes.push(...sumPeriods("minute", [...minutes.splice(-1), periodOf(startMs, lines)]));
    this.#save(OPEN_PAGE, minutes, [...batchIds, id].slice(-BATCH_IDS_KEPT));
  }

  knows(batchId: string): boolean {
    const query = "SELECT batch_ids FROM usage_pages WHERE page = ?";
    return batchIdsIn(this.database.rows<Row>(query, OPEN_PAGE)[0]).includes(batchId);
  }

  /** The periods of a span, oldest first. Their groups are read only when asked for. */
  periods(interval: ReportInterval, { fromMs, toMs }: Span): StoredPeriod[] {
    const stored = interval === "month" ? "day" : interval;
    const rows = this.database.rows<Pick<Row, "page" | "totals">>(
      `SELECT page, totals FROM usage_pages
       WHERE (page = ? OR page BETWEEN ? AND ?) AND last_ms >= ? AND first_ms < ?`,
      OPEN_PAGE,
      ...pageRange(stored),
      fromMs,
      toMs,
    );
    const parts = rows
      .flatMap(({ page, totals }) =>
        (JSON.parse(totals) as Totals).map(([startMs, total], at) => ({
          startMs,
          total,
          page,
          at,
        })),
      )
      .filter(({ startMs }) => startMs >= fromMs && startMs < toMs)
      .toSorted((a, b) => a.startMs - b.startMs);
    const breakdownsOf = this.#breakdownReader();
    const periods = Map.groupBy(parts, ({ startMs }) => periodStartMs(stored, startMs));
    return [...periods].map(([startMs, alike]) => {
      const total = sumCounts(alike.map((part) => part.total));
      const breakdowns = (): Breakdown[] =>
        alike.map(({ page, at }) => breakdownsOf(page)[at] ?? {});
      return {
        startMs: periodStartMs(interval, startMs),
        total,
        lines: ([first, ...rest]) =>
          first ? linesOf(breakdowns(), first, rest) : [{ names: [], counts: total }],
      };
    });
  }

  get isEmpty(): boolean {
    return this.database.value("SELECT 1 FROM usage_pages LIMIT 1") === undefined;
  }

  /** When the last of the history expires. Nothing if there is none. */
  keptUntilMs(): number | undefined {
    const query = "SELECT max(last_ms) FROM usage_pages WHERE page = ? OR page >= ?";
    const lastMs = this.database.value<number>(query, OPEN_PAGE, FIRST_PAGES.day);
    return lastMs === undefined ? undefined : periodStartMs("day", lastMs) + HISTORY_MS;
  }

  /** Deletes the history once all of it has expired. */
  sweep(nowMs: number): void {
    if ((this.keptUntilMs() ?? Infinity) <= nowMs) this.database.erase("DELETE FROM usage_pages");
  }

  /** Adds minutes to the last page of each interval, and drops what has expired there. */
  #fold(minutes: readonly Period[], nowMs: number): void {
    for (const interval of INTERVAL_NAMES) {
      const keptFromMs = periodStartMs(interval, nowMs, 1 - INTERVALS[interval].periodsKept);
      const range = pageRange(interval);
      const last = this.#lastPage(...range);
      const periods = [...periodsIn(last), ...minutes].filter((it) => it.startMs >= keptFromMs);
      for (const [at, page] of paginate(sumPeriods(interval, periods)).entries())
        this.#save((last?.page ?? range[0]) + at, page);
      // Pages expire in order, so only those before the first that is kept are looked at.
      this.database.erase(
        `DELETE FROM usage_pages WHERE page >= ?1 AND page < coalesce(
           (SELECT page FROM usage_pages WHERE page BETWEEN ?1 AND ?2 AND last_ms >= ?3 ORDER BY page LIMIT 1),
           ?2)`,
        ...range,
        keptFromMs,
      );
    }
  }

  /** Reads pages' breakdowns. A report goes through them in order, so it keeps the open one and one more. */
  #breakdownReader(): (page: number) => readonly Breakdown[] {
    const query = "SELECT breakdowns FROM usage_pages WHERE page = ?";
    const kept = new Map<boolean, { page: number; breakdowns: Breakdown[] }>();
    return (page) => {
      const known = kept.get(page === OPEN_PAGE);
      if (known?.page === page) return known.breakdowns;
      const breakdowns = JSON.parse(this.database.value(query, page) ?? "[]") as Breakdown[];
      kept.set(page === OPEN_PAGE, { page, breakdowns });
      return breakdowns;
    };
  }

  #lastPage(first: number, last: number): Row | undefined {
    const query = "SELECT * FROM usage_pages WHERE page BETWEEN ? AND ? ORDER BY page DESC LIMIT 1";
    return this.database.rows<Row>(query, first, last)[0];
  }

  /** Stores a page. A full one that a fold leaves as it was costs no write. */
  #save(page: number, periods: readonly Period[], batchIds: readonly string[] = []): void {
    this.database.write(
      `INSERT INTO usage_pages VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE
       SET first_ms = ?2, last_ms = ?3, batch_ids = ?4, totals = ?5, breakdowns = ?6
       WHERE (batch_ids, totals) != (?4, ?5)`,
      page,
      periods[0]?.startMs,
      periods.at(-1)?.startMs,
      JSON.stringify(batchIds),
      JSON.stringify(periods.map(({ startMs, total }) => [startMs, total])),
      JSON.stringify(periods.map(({ breakdown }) => breakdown)),
    );
  }
}
