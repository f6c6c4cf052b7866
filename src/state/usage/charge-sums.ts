import { NANOS_PER_UNIT } from "../../core/cost/money.ts";
import { DAY_MS } from "../../lib/util/units.ts";
import { Table } from "../storage/database.ts";
import { noCounts, type Sum } from "./counts.ts";
import {
  allNames,
  DIMENSIONS,
  namesAt,
  positionOf,
  type Dimension,
  type UsagePosition,
} from "./groups.ts";
import {
  HISTORY_MS,
  INTERVALS,
  periodStartMs,
  type ReportInterval,
  type Span,
} from "./intervals.ts";
import type { UsageRow } from "./rpc.ts";

const NAME_COLUMNS = DIMENSIONS.map(columnOf);

/** `total` is a `Cell`. `parts` has one for each minute of an hour, or each day of a month. */
export const CREATE_CHARGE_SUMS = `
  CREATE TABLE charge_sums (
    period TEXT NOT NULL,
    start_ms INTEGER NOT NULL,
    by_route TEXT NOT NULL,
    by_model TEXT NOT NULL,
    by_tool TEXT NOT NULL,
    by_user TEXT NOT NULL,
    by_key TEXT NOT NULL,
    total TEXT NOT NULL,
    parts TEXT NOT NULL,
    PRIMARY KEY (period, start_ms, by_route, by_model, by_tool, by_user, by_key)
  ) WITHOUT ROWID;`;

/** A primary key cannot be altered, so the rows move to a new table. */
export const ADD_SUMS_BY_TEAM = `
  ALTER TABLE charge_sums RENAME TO sums_without_team;
  CREATE TABLE charge_sums (
    period TEXT NOT NULL,
    start_ms INTEGER NOT NULL,
    by_route TEXT NOT NULL,
    by_model TEXT NOT NULL,
    by_tool TEXT NOT NULL,
    by_user TEXT NOT NULL,
    by_key TEXT NOT NULL,
    by_team TEXT NOT NULL,
    total TEXT NOT NULL,
    parts TEXT NOT NULL,
    PRIMARY KEY (period, start_ms, by_route, by_model, by_tool, by_user, by_key, by_team)
  ) WITHOUT ROWID;
  INSERT INTO charge_sums
    SELECT period, start_ms, by_route, by_model, by_tool, by_user, by_key, '', total, parts
    FROM sums_without_team;
  DROP TABLE sums_without_team;`;

/** The periods that have rows, each with the interval that it keeps inside them. */
const PARTS = { hour: "minute", month: "day" } as const;
type Period = keyof typeof PARTS;
const PERIODS = ["hour", "month"] as const;
const KEPT_MS: Readonly<Record<Period, number>> = {
  hour: INTERVALS.hour.periodsKept * INTERVALS.hour.lengthMs,
  month: HISTORY_MS,
};
export const SWEEP_ROWS_MAX = 5000;

/** Money is in two parts, so that no sum leaves the whole numbers that JSON and SQLite hold exactly. */
type Cell = readonly [
  requests: number,
  successes: number,
  tokens: number,
  units: number,
  nanos: number,
];
const EMPTY: Cell = [0, 0, 0, 0, 0];
const SUMS = EMPTY.map((_, at) => `coalesce(sum(cell ->> ${at}), 0)`).join(", ");

/** The calls of a span: one team's, or everybody's. */
type Selection = Span & { readonly team?: string };

/** Something to add to the sums. A correction has negative figures. */
export interface Addend {
  readonly atMs: number;
  /** The name in each dimension, in the order of `DIMENSIONS`. */
  readonly names: readonly string[];
  readonly requests?: number;
  readonly successes?: number;
  readonly tokens: number;
  /** In nanos. */
  readonly spend: number;
}

function columnOf(dimension: Dimension): string {
  return `by_${dimension}`;
}

function addCells(a: Cell, b: Cell): Cell {
  const nanos = a[4] + b[4];
  const rest = nanos % NANOS_PER_UNIT;
  const units = a[3] + b[3] + (nanos - rest) / NANOS_PER_UNIT;
  return [a[0] + b[0], a[1] + b[1], a[2] + b[2], units, rest];
}

function sumOf(cell: string): Sum {
  const [requests, successes, tokens, units, nanos] = JSON.parse(cell) as Cell;
  const exactSpend = BigInt(units) * BigInt(NANOS_PER_UNIT) + BigInt(nanos);
  return { ...noCounts(), requests, successes, tokens, spend: Number(exactSpend), exactSpend };
}

/** A group's names and its `Cell`, as JSON. */
interface SummedRow {
  readonly names: string;
  readonly sums: string;
}

function usageRowOf(startMs: number, { names, sums }: SummedRow): UsageRow {
  return { ...positionOf(startMs, JSON.parse(names) as string[]), counts: sumOf(sums) };
}

/**
 * A query for the cells of one interval from `?1` until `?2`, each with its `at_ms` and its names.
 * They are those of the team `?3`, unless that is null.
 */
function cellsOf(interval: ReportInterval, fromMs: number): string {
  const period = interval === "minute" || interval === "hour" ? "hour" : "month";
  const rows = `period = '${period}' AND start_ms >= ${periodStartMs(period, fromMs)} AND start_ms < ?2`;
  const names = NAME_COLUMNS.join(", ");
  const cells =
    interval === period
      ? `SELECT start_ms AS at_ms, total AS cell, ${names} FROM charge_sums WHERE ${rows}`
      : `SELECT start_ms + key * ${INTERVALS[PARTS[period]].lengthMs} AS at_ms, value AS cell, ${names}
         FROM charge_sums, json_each(parts) WHERE ${rows}`;
  return `(${cells}) WHERE at_ms >= ?1 AND at_ms < ?2 AND (?3 IS NULL OR by_team = ?3)`;
}

/**
 * The exact sums of metered calls, for every set of names that had one. A set has one row for each
 * hour and one for each month, so a report reads as many rows however many calls there were.
 */
export class ChargeSums extends Table {
  /** Writes each row that the addends touch once. */
  add(addends: readonly Addend[]): void {
    for (const period of PERIODS) {
      const keyOf = ({ atMs, names }: Addend): string =>
        JSON.stringify([period, periodStartMs(period, atMs), ...allNames(names)]);
      for (const [key, alike] of Map.groupBy(addends, keyOf))
        this.#addToRow(JSON.parse(key) as [Period, number, ...string[]], alike);
    }
  }

  total(interval: ReportInterval, { fromMs, toMs, team }: Selection): Sum {
    const query = `SELECT json_array(${SUMS}) FROM ${cellsOf(interval, fromMs)}`;
    return sumOf(this.database.value<string>(query, fromMs, toMs, team) ?? JSON.stringify(EMPTY));
  }

  /** The first `rowsMax` rows after a position, in order. */
  rows(
    interval: ReportInterval,
    span: Selection,
    dimensions: readonly Dimension[],
    after: UsagePosition | undefined,
    rowsMax: number,
  ): UsageRow[] {
    const { startMs: afterMs = -1 } = after ?? {};
    if (afterMs >= span.toMs) return [];
    const fromMs = Math.max(span.fromMs, afterMs);
    const columns = dimensions.map(columnOf);
    const order = ["at_ms", ...columns].join(", ");
    const afterNames = after ? namesAt(after) : [];
    const place = [afterMs, ...dimensions.map((_, at) => afterNames[at] ?? "")];
    const rows = this.database.rows<SummedRow & { at_ms: number }>(
      `SELECT at_ms, json_array(${columns.join(", ")}) AS names, json_array(${SUMS}) AS sums
       FROM ${cellsOf(interval, fromMs)} AND (${order}) > (${place.map((_, at) => `?${at + 5}`).join(", ")})
       GROUP BY ${order} HAVING sums != '${JSON.stringify(EMPTY)}' ORDER BY ${order} LIMIT ?4`,
      fromMs,
      span.toMs,
      span.team,
      rowsMax,
      ...place,
    );
    return rows.map((row) => usageRowOf(row.at_ms, row));
  }

  /** Each group's sums over the whole span, in no order. They are read one at a time, as there may be very many. */
  *groups(
    interval: ReportInterval,
    { fromMs, toMs, team }: Selection,
    dimensions: readonly Dimension[],
  ): Generator<UsageRow> {
    const query = `SELECT json_array(${dimensions.map(columnOf).join(", ")}) AS names, json_array(${SUMS}) AS sums
      FROM ${cellsOf(interval, fromMs)} GROUP BY names HAVING sums != '${JSON.stringify(EMPTY)}'`;
    for (const row of this.database.each<SummedRow>(query, fromMs, toMs, team))
      yield usageRowOf(fromMs, row);
  }

  /** When there is next something to delete: a day late, so that one sweep a day is enough. */
  get sweepAtMs(): number {
    const query = "SELECT min(start_ms) FROM charge_sums WHERE period = ?";
    const times = PERIODS.map((period) => {
      const oldestMs = this.database.value<number>(query, period);
      if (oldestMs === undefined) return Infinity;
      return periodStartMs(period, oldestMs, 1) + KEPT_MS[period] + DAY_MS;
    });
    return Math.min(...times);
  }

  /** Deletes a batch of the rows that no report shows any more. */
  sweep(nowMs: number): void {
    const key = `period, start_ms, ${NAME_COLUMNS.join(", ")}`;
    for (const period of PERIODS)
      this.database.erase(
        `DELETE FROM charge_sums WHERE (${key}) IN
           (SELECT ${key} FROM charge_sums WHERE period = ? AND start_ms < ? LIMIT ${SWEEP_ROWS_MAX})`,
        period,
        periodStartMs(period, nowMs - KEPT_MS[period]),
      );
  }

  #addToRow(key: readonly [Period, number, ...string[]], addends: readonly Addend[]): void {
    const [period, startMs] = key;
    const stored = this.database.value<string>(
      `SELECT parts FROM charge_sums
       WHERE (period, start_ms, ${NAME_COLUMNS.join(", ")}) = (?, ?, ?, ?, ?, ?, ?, ?)`,
      ...key,
    );
    const parts = JSON.parse(stored ?? "{}") as Record<number, Cell>;
    for (const { atMs, requests = 0, successes = 0, tokens, spend } of addends) {
      const part = Math.floor((atMs - startMs) / INTERVALS[PARTS[period]].lengthMs);
      parts[part] = addCells(parts[part] ?? EMPTY, [requests, successes, tokens, 0, spend]);
    }
    this.database.write(
      "INSERT OR REPLACE INTO charge_sums VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
      ...key,
      JSON.stringify(Object.values(parts).reduce(addCells, EMPTY)),
      JSON.stringify(parts),
    );
  }
}
