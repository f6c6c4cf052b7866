import type { JSX, TargetedSubmitEvent } from "preact";
import { useEffect, useState } from "preact/hooks";
import { member, withQuery } from "../api/paths.ts";
import type { TenantSummary } from "../api/types.ts";
import { formatMoney, formatNumber, formatShare, NOTHING } from "../format.ts";
import { Badge } from "../ui/badge.tsx";
import { Bar } from "../ui/bar.tsx";
import { Card } from "../ui/card.tsx";
import { DialogButton } from "../ui/dialog-button.tsx";
import { PagedTable } from "../ui/paged-table.tsx";
import type { Column } from "../ui/table.tsx";
import { Time } from "../ui/time.tsx";
import { NewTenant } from "./new-tenant.tsx";

const TYPING_PAUSE_MS = 250;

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

export function Tenants(): JSX.Element {
  const [typed, setTyped] = useState("");
  const [search, setSearch] = useState("");
  useEffect(() => {
    const timer = setTimeout(() => setSearch(typed.trim()), TYPING_PAUSE_MS);
    return () => clearTimeout(timer);
  }, [typed]);

  // A tenant that has sent nothing yet is in no list, and can still be set up.
  function open(event: TargetedSubmitEvent<HTMLFormElement>): void {
    event.preventDefault();
    location.hash = member("#/tenants", typed.trim());
  }

  return (
    <Card
      title="Tenants"
      note="Heaviest first, over the last 15 minutes."
      controls={
        <>
          <form class="search" role="search" onSubmit={open}>
            <input
              type="search"
              aria-label="Tenant"
              placeholder="Search, or type an id"
              value={typed}
              onInput={(event) => setTyped(event.currentTarget.value)}
              required
            />
            <button>Open</button>
          </form>
          <DialogButton label="New tenant" title="New tenant">
            <NewTenant />
          </DialogButton>
        </>
      }
    >
      <PagedTable
        path={withQuery("/admin/tenants", { sort: "traffic", q: search })}
        list="tenants"
        columns={COLUMNS}
        empty={
          search ? "No tenant matches. Open goes to that exact id." : "No tenant has called yet."
        }
      />
    </Card>
  );
}
