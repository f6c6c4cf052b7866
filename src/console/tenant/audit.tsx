import type { JSX } from "preact";
import type { AuditEntry } from "../api/types.ts";
import { NOTHING } from "../format.ts";
import { Badge } from "../ui/badge.tsx";
import { Card } from "../ui/card.tsx";
import { PagedTable } from "../ui/paged-table.tsx";
import type { Column } from "../ui/table.tsx";
import { Time } from "../ui/time.tsx";
import type { Scope } from "./scope.ts";

function showValue(value: unknown): JSX.Element | string {
  return value === undefined || value === null ? NOTHING : <code>{JSON.stringify(value)}</code>;
}

const COLUMNS: Column<AuditEntry>[] = [
  { title: "Action", cell: ({ action }) => <Badge>{action}</Badge> },
  { title: "When", cell: ({ time }) => <Time iso={time} /> },
  { title: "Who", cell: ({ actor }) => actor },
  { title: "Target", kind: "wide", cell: ({ target }) => target || NOTHING },
  { title: "Before", kind: "wide", cell: ({ before }) => showValue(before) },
  { title: "After", kind: "wide", cell: ({ after }) => showValue(after) },
  { title: "Idempotency key", kind: "wide", cell: (entry) => entry.idempotency_key ?? NOTHING },
];

export function Audit({ base }: Scope): JSX.Element {
  return (
    <Card title="Audit log" note="Newest first.">
      <PagedTable
        path={`${base}/audit`}
        list="entries"
        columns={COLUMNS}
        empty="Nothing has been changed yet."
      />
    </Card>
  );
}
