import type { JSX } from "preact";
import { member, withQuery } from "../api/paths.ts";
import type { TenantSummary } from "../api/types.ts";
import { formatMoney, formatNumber, formatShare, NOTHING } from "../format.ts";
import { Badge } from "../ui/badge.tsx";
import { Bar } from "../ui/bar.tsx";
import { PagedTable } from "../ui/paged-table.tsx";
import type { Column } from "../ui/table.tsx";
import { Time } from "../ui/time.tsx";

const COLUMNS: Column<TenantSummary>[] = [
  {
    title: "Tenant",
    cell: ({ id, suspended }) => (
      <>
        <a class="name" href={member("#/tenants", id)}>
          {id}
        </a>{" "}
        {suspended && <Badge tone="warn">suspended</Badge>}
      </>
    ),
  },
  { title: "Plan", cell: ({ plan }) => (plan ? <Badge>{plan}</Badge> : NOTHING) },
  { title: "Requests", kind: "number", cell: ({ recent }) => formatNumber(recent.requests) },
  {
    title: "Refused",
    kind: "number",
    cell: ({ recent: { refused, requests } }) => (
      <>
        {formatShare(refused, requests)} <Bar value={refused} max={requests} tone="bad" />
      </>
    ),
  },
  { title: "Tokens", kind: "number", cell: ({ recent }) => formatNumber(recent.tokens) },
  { title: "Spend", kind: "number", cell: ({ recent }) => formatMoney(recent.spend) },
  {
    title: "Last seen",
    kind: "number",
    cell: ({ last_seen_at }) => (last_seen_at ? <Time iso={last_seen_at} /> : NOTHING),
  },
];

/** The tenants whose ids contain `search`, heaviest first. */
export function TenantTable({ search, empty }: { search: string; empty: string }): JSX.Element {
  const path = withQuery("/admin/tenants", { sort: "traffic", q: search });
  return <PagedTable path={path} list="tenants" columns={COLUMNS} empty={empty} />;
}
