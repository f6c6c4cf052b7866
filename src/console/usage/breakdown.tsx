import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { withQuery } from "../api/paths.ts";
import type { Counts, UsageRow } from "../api/types.ts";
import { formatCount, formatMoney, NOTHING } from "../format.ts";
import type { Scope } from "../tenant/scope.ts";
import { Card } from "../ui/card.tsx";
import { PagedTable } from "../ui/paged-table.tsx";
import { Picker } from "../ui/picker.tsx";
import type { Column } from "../ui/table.tsx";
import { ExportButton } from "./export.tsx";
import { GROUPINGS } from "./groupings.ts";
import { months, namesOf, type Period } from "./periods.ts";
import { RANGE_NAMES } from "./ranges.ts";
import { Spend } from "./spend.tsx";

const POLL_MS = 15_000;
/** Each is the span that the API gives an interval by default. */
const RECENT: Record<string, Period> = {
  hour: { name: RANGE_NAMES.hour, query: { interval: "minute" } },
  day: { name: RANGE_NAMES.day, query: { interval: "hour" } },
  month: { name: RANGE_NAMES.month, query: { interval: "day" } },
};

type Group = Counts & Pick<UsageRow, "group" | "key_name">;

function showName({ group, key_name }: Group): JSX.Element | string {
  if (group === undefined) return "None";
  return (
    <>
      <span class="name">{key_name ?? group}</span> {key_name && <code class="muted">{group}</code>}
    </>
  );
}

function countColumn(
  title: string,
  sort: "requests" | "refused" | "successes" | "tokens",
): Column<Group> {
  return { title, sort, kind: "number", cell: (group) => formatCount(group[sort]) };
}

const COLUMNS: Column<Group>[] = [
  { title: "Name", sort: "name", cell: showName },
  countColumn("Requests", "requests"),
  countColumn("Refused", "refused"),
  countColumn("Successes", "successes"),
  countColumn("Tokens", "tokens"),
  { title: "Spend", sort: "spend", kind: "number", cell: ({ spend }) => <Spend amount={spend} /> },
  {
    title: "Cost per success",
    sort: "cost_per_success",
    kind: "number",
    cell: ({ spend, successes }) => (spend && successes ? formatMoney(spend / successes) : NOTHING),
  },
];

export function Breakdown({ base, summary }: Scope): JSX.Element {
  const [period, setPeriod] = useState("day");
  const [grouping, setGrouping] = useState<keyof typeof GROUPINGS>("route");
  const periods = { ...RECENT, ...months() };
  const path = `${base}/usage`;
  return (
    <Card
      title="Usage"
      note="Months are in UTC. Beyond 50 names, requests that cost nothing count as “other”."
      controls={
        <>
          <Picker label="Grouping" value={grouping} options={GROUPINGS} onPick={setGrouping} />
          <Picker label="Period" value={period} options={namesOf(periods)} onPick={setPeriod} />
          <ExportButton path={path} tenant={summary.tenant} />
        </>
      }
    >
      <PagedTable
        path={withQuery(path, { ...periods[period]?.query, group_by: grouping })}
        list="rows"
        everyMs={POLL_MS}
        columns={COLUMNS}
        firstOrder={{ sort: "spend", order: "desc" }}
        empty="No requests in this period."
      />
    </Card>
  );
}
