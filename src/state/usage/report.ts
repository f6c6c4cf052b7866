import type { ChargeSums } from "./charge-sums.ts";
import { addSums, countsWithout, noCounts, OTHER, sumCounts, type Sum } from "./counts.ts";
import { comparePositions, namesAt, positionOf, type Dimension, type UsageLine } from "./groups.ts";
import type { StoredPeriod, UsageHistory } from "./history.ts";
import { keptSpan, type ReportInterval, type Span } from "./intervals.ts";
import type { ChargeLedger } from "./ledger.ts";
import { rankGroups } from "./ranking.ts";
import type { UsageBatch, UsageQuery, UsageReading, UsageRow } from "./rpc.ts";

/**
 * A tenant's usage is in two places, and each request in one. The ledger has the metered calls,
 * under all of their names. The history has the rest, which a flood can give any number of names.
 */
export interface UsageStores {
  readonly usage: UsageHistory;
  readonly ledger: ChargeLedger;
}

/** Stores a Worker's batch. Returns whether some of it went to the ledger. */
export function storeBatch(
  { usage, ledger }: UsageStores,
  batch: UsageBatch,
  nowMs: number,
): boolean {
  const { id, lines } = batch;
  const metered = lines.filter(
    ({ isMetered, counts }) => isMetered || counts.tokens + counts.spend > 0,
  );
  // Release 0.1 put all of a batch in the history, and its answer may have been lost to the deploy.
  if (metered.length > 0 && !usage.knows(id)) ledger.count(id, metered, nowMs);
  const rest = lines.flatMap((line) => {
    if (!metered.includes(line)) return [line];
    const { refused, refusals } = line.counts;
    const counts = { ...noCounts(), requests: refused, refused, refusals };
    return refused > 0 ? [{ names: line.names, counts }] : [];
  });
  if (rest.length > 0) usage.record({ id, lines: rest }, nowMs);
  return metered.length > 0;
}

/** One team's part of a period. What it has under names that were not kept goes to `OTHER`. */
function narrowTo(team: string, { startMs, lines }: StoredPeriod): StoredPeriod {
  const linesBy = (dimensions: readonly Dimension[]): UsageLine[] =>
    lines(["team", ...dimensions])
      .filter(({ names }) => names[0] === team)
      .map(({ names, counts }) => ({ names: names.slice(1), counts }));
  const sumOf = (some: readonly UsageLine[]): Sum => sumCounts(some.map(({ counts }) => counts));
  const total = sumOf(linesBy([]));
  return {
    startMs,
    total,
    lines(dimensions) {
      const named = linesBy(dimensions);
      const counts = countsWithout(total, sumOf(named));
      const names = dimensions.map((it) => (it === "team" ? team : OTHER));
      return counts.requests > 0 ? [...named, { names, counts }] : named;
    },
  };
}

/** Adds a row to the one of the same place. */
function addRow(rows: Map<string, UsageRow>, row: UsageRow): void {
  const counts = addSums(rows.get(placeOf(row))?.counts ?? noCounts(), row.counts);
  rows.set(placeOf(row), { ...row, counts });
}

function placeOf(row: UsageRow): string {
  return JSON.stringify([row.startMs, namesAt(row)]);
}

/** A span's usage in both places, and how its rows are divided. */
interface Sources {
  readonly interval: ReportInterval;
  readonly span: Span & { readonly team?: string };
  readonly dimensions: readonly Dimension[];
  readonly periods: readonly StoredPeriod[];
  readonly sums: ChargeSums;
}

/** One page of the rows of each period, oldest first. */
function rowsByTime(sources: Sources, { after, rowsMax }: UsageQuery): UsageRow[] {
  const { interval, span, dimensions, periods, sums } = sources;
  const rows = new Map<string, UsageRow>();
  function add(row: UsageRow): void {
    if (!after || comparePositions(row, after) > 0) addRow(rows, row);
  }
  // The page is among the first `rowsMax` rows of each source, and only whole periods may be left out.
  let previousMs: number | undefined;
  for (const { startMs, lines } of periods) {
    if (rows.size >= rowsMax && startMs !== previousMs) break;
    previousMs = startMs;
    if (startMs < (after?.startMs ?? startMs)) continue;
    for (const { names, counts } of lines(dimensions))
      add({ ...positionOf(startMs, names), counts });
  }
  for (const row of sums.rows(interval, span, dimensions, after, rowsMax)) add(row);
  return [...rows.values()].toSorted(comparePositions).slice(0, rowsMax);
}

/** One row for each group, with its sums over the whole span. */
function* groupsOf({ interval, span, dimensions, periods, sums }: Sources): Generator<UsageRow> {
  const uncharged = new Map<string, UsageRow>();
  for (const { lines } of periods)
    for (const { names, counts } of lines(dimensions))
      addRow(uncharged, { ...positionOf(span.fromMs, names), counts });
  for (const row of sums.groups(interval, span, dimensions)) {
    if (uncharged.has(placeOf(row))) addRow(uncharged, row);
    else yield row;
  }
  yield* uncharged.values();
}

/** Reads one page of rows, and the totals of the whole span. */
export function readReport(
  { usage, ledger }: UsageStores,
  query: UsageQuery,
  nowMs: number,
  nameKey: (id: string | undefined) => string | undefined = () => undefined,
): UsageReading {
  const { interval, groupBy, thenBy = [], team, ranking, rowsMax } = query;
  const dimensions = groupBy ? [groupBy, ...thenBy] : [];
  const span = { ...keptSpan(interval, query, nowMs), team };
  const sums = ledger.currentSums();
  const stored = usage.periods(interval, span);
  const periods = team === undefined ? stored : stored.map((it) => narrowTo(team, it));
  const sources = { interval, span, dimensions, periods, sums };

  const keyNameOf = (row: UsageRow): string | undefined =>
    nameKey(namesAt(row)[dimensions.indexOf("key")]);
  const labelOf = (row: UsageRow): string =>
    (groupBy === "key" ? keyNameOf(row) : undefined) ?? row.group;
  const rows = ranking
    ? rankGroups(groupsOf(sources), ranking, rowsMax, labelOf)
    : rowsByTime(sources, query);
  const totals = periods.reduce<Sum>(
    (sum, { total }) => addSums(sum, total),
    sums.total(interval, span),
  );
  return { ...span, totals, rows: rows.map((row) => ({ ...row, keyName: keyNameOf(row) })) };
}
