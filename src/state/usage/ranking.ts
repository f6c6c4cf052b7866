import { compareNameLists, namesAt } from "./groups.ts";
import type { Rank, Ranking, UsageRow } from "./rpc.ts";

/** A group's place among the others: by its figure, and then by its names. */
function rankOf(row: UsageRow, { by }: Ranking, labelOf: (row: UsageRow) => string): Rank {
  const { counts } = row;
  if (by === "name") return [0, labelOf(row).toLowerCase(), ...namesAt(row)];
  if (by !== "cost_per_success") return [counts[by], ...namesAt(row)];
  return [counts.successes > 0 ? counts.spend / counts.successes : -1, ...namesAt(row)];
}

/**
 * The first `rowsMax` groups after the ranking's place. However many groups there are, it holds
 * only two pages of them.
 */
export function rankGroups(
  groups: Iterable<UsageRow>,
  ranking: Ranking,
  rowsMax: number,
  labelOf: (row: UsageRow) => string,
): UsageRow[] {
  const { by, isDescending, after } = ranking;
  const sign = isDescending ? -1 : 1;
  const namesSign = by === "name" ? sign : 1;
  const compare = ([a, ...aNames]: Rank, [b, ...bNames]: Rank): number =>
    sign * (a - b) || namesSign * compareNameLists(aNames, bNames);

  let leaders: (UsageRow & { rank: Rank })[] = [];
  const firstPage = (): typeof leaders =>
    leaders.toSorted((a, b) => compare(a.rank, b.rank)).slice(0, rowsMax);
  for (const row of groups) {
    const rank = rankOf(row, ranking, labelOf);
    if (after && compare(rank, after) <= 0) continue;
    if (leaders.push({ ...row, rank }) >= 2 * rowsMax) leaders = firstPage();
  }
  return firstPage();
}
