import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { withQuery } from "../api/paths.ts";
import type { UsageRow } from "../api/types.ts";
import { formatMoney, formatNumber, NOTHING } from "../format.ts";
import { usePoll } from "../hooks/use-poll.ts";
import type { Scope } from "../tenant/scope.ts";
import { Card } from "../ui/card.tsx";
import { Loaded } from "../ui/loaded.tsx";
import { Notice } from "../ui/notice.tsx";
import { Picker } from "../ui/picker.tsx";
import { Table, type Column } from "../ui/table.tsx";
import { loadUsage, RANGE_NAMES, type Range } from "./ranges.ts";

const POLL_MS = 15_000;
const GROUPINGS = {
  route: "By route",
  model: "By model",
  tool: "By tool",
  user: "By user",
  team: "By team",
  key: "By key",
};
const SUMMED = ["requests", "refused", "successes", "tokens", "spend"] as const;

type Group = Record<(typeof SUMMED)[number], number> & { name: string };

const COLUMNS: Column<Group>[] = [
  { title: "Name", cell: ({ name }) => (name ? <span class="name">{name}</span> : "None") },
  { title: "Requests", kind: "number", cell: (it) => formatNumber(it.requests) },
  { title: "Refused", kind: "number", cell: (it) => formatNumber(it.refused) },
  { title: "Successes", kind: "number", cell: (it) => formatNumber(it.successes) },
  { title: "Tokens", kind: "number", cell: (it) => formatNumber(it.tokens) },
  { title: "Spend", kind: "number", cell: (it) => formatMoney(it.spend) },
  {
    title: "Cost per success",
    kind: "number",
    cell: ({ spend, successes }) => (spend && successes ? formatMoney(spend / successes) : NOTHING),
  },
];

/** Sums each group over time, the busiest first. */
function groupsOf(rows: UsageRow[]): Group[] {
  const groups = new Map<string, Group>();
  for (const { group: name = "", ...row } of rows) {
    const sums = groups.get(name);
    if (sums) for (const count of SUMMED) sums[count] += row[count];
    else groups.set(name, { ...row, name });
  }
  return [...groups.values()].sort((one, other) => other.requests - one.requests);
}

export function Breakdown({ base }: Scope): JSX.Element {
  const [range, setRange] = useState<Range>("day");
  const [grouping, setGrouping] = useState<keyof typeof GROUPINGS>("route");
  const path = withQuery(`${base}/usage`, { group_by: grouping });
  const polled = usePoll(`${path}#${range}`, POLL_MS, (client) => loadUsage(client, path, range));
  return (
    <Card
      title="Usage"
      note="Busiest first."
      controls={
        <>
          <Picker label="Grouping" value={grouping} options={GROUPINGS} onPick={setGrouping} />
          <Picker label="Period" value={range} options={RANGE_NAMES} onPick={setRange} />
        </>
      }
    >
      <Loaded from={polled}>
        {({ rows, next_cursor }) => (
          <>
            {next_cursor && (
              <Notice tone="warn">
                This period has too many rows. These sums cover its start.
              </Notice>
            )}
            <Table
              rows={groupsOf(rows)}
              keyOf={({ name }) => name}
              columns={COLUMNS}
              empty="No requests in this period."
            />
          </>
        )}
      </Loaded>
    </Card>
  );
}
