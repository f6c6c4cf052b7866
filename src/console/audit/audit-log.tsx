import type { JSX } from "preact";
import type { AuditEntry } from "../api/types.ts";
import { PagedTable } from "../ui/paged-table.tsx";
import type { Column } from "../ui/table.tsx";
import { Time } from "../ui/time.tsx";
import { sentenceOf } from "./sentence.ts";

const COLUMNS: Column<AuditEntry>[] = [
  { title: "When", cell: ({ time }) => <Time iso={time} /> },
  {
    title: "Change",
    kind: "wide",
    cell: (entry) => (
      <>
        {sentenceOf(entry)}{" "}
        {entry.idempotency_key && <small>Idempotency key {entry.idempotency_key}</small>}
      </>
    ),
  },
];

/** The audit log at `path`, newest first: a tenant's, an upstream's or that of `[limits]`. */
export function AuditLog({ path }: { path: string }): JSX.Element {
  return (
    <PagedTable
      path={path}
      list="entries"
      columns={COLUMNS}
      empty="Nothing has been changed yet."
    />
  );
}
