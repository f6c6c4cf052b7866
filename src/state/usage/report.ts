import { addSums, noCounts, type Sum } from "./counts.ts";
import { comparePositions, namesAt, positionOf } from "./groups.ts";
import type { UsageHistory } from "./history.ts";
import { keptSpan } from "./intervals.ts";
import type { ChargeLedger } from "./ledger.ts";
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

/** Reads one page of rows, and the totals of the whole span. */
export function readReport(
  { usage, ledger }: UsageStores,
  query: UsageQuery,
  nowMs: number,
): UsageReading {
  const { interval, groupBy, thenBy = [], after, rowsMax } = query;
  const dimensions = groupBy ? [groupBy, ...thenBy] : [];
  const span = keptSpan(interval, query, nowMs);
  const sums = ledger.currentSums();
  const periods = usage.periods(interval, span);

  const rows = new Map<string, UsageRow>();
  function add(row: UsageRow): void {
    if (after && comparePositions(row, after) <= 0) return;
    const key = JSON.stringify([row.startMs, namesAt(row)]);
    const counts = addSums(rows.get(key)?.counts ?? noCounts(), row.counts);
    rows.set(key, { ...row, counts });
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

  const totals = periods.reduce<Sum>(
    (sum, { total }) => addSums(sum, total),
    sums.total(interval, span),
  );
  return { ...span, totals, rows: [...rows.values()].toSorted(comparePositions).slice(0, rowsMax) };
}
