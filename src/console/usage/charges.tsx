import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { useClient } from "../api/client.ts";
import { withQuery } from "../api/paths.ts";
import type { Charge } from "../api/types.ts";
import { formatCount, NOTHING } from "../format.ts";
import type { Scope } from "../tenant/scope.ts";
import { Badge } from "../ui/badge.tsx";
import { Card } from "../ui/card.tsx";
import { Field } from "../ui/field.tsx";
import { Form, type Fields } from "../ui/form.tsx";
import { PagedTable } from "../ui/paged-table.tsx";
import type { Column } from "../ui/table.tsx";
import { download } from "./download.ts";
import { Spend } from "./spend.tsx";

/** A search may read through many charges, so it is not repeated often. */
const POLL_MS = 15_000;
const FILTERS = [
  { name: "request_id", label: "Request id" },
  { name: "user", label: "User" },
  { name: "team", label: "Team" },
  { name: "from", label: "From (UTC)", isTime: true },
  { name: "to", label: "Before (UTC)", isTime: true },
];

/** A name, above the details that it has. */
function withDetails(
  name: string | undefined,
  details: Record<string, string | undefined>,
): JSX.Element {
  const known = Object.entries(details).filter(([, value]) => value !== undefined);
  return (
    <>
      {name ?? NOTHING} <small>{known.map((pair) => pair.join(" ")).join(", ")}</small>
    </>
  );
}

function showTokens({ tokens, input_tokens, cached_tokens, output_tokens }: Charge): JSX.Element {
  const part = (count?: number): string | undefined => (count ? formatCount(count) : undefined);
  const parts = { in: part(input_tokens), cached: part(cached_tokens), out: part(output_tokens) };
  return withDetails(formatCount(tokens), parts);
}

const COLUMNS: Column<Charge>[] = [
  {
    title: "Time (UTC)",
    cell: ({ time, basis }) => (
      <>
        <time dateTime={time}>{time.replace("T", " ").replace(/\..*/, "")}</time>{" "}
        {basis !== "reported" && <Badge tone="warn">{basis}</Badge>}
      </>
    ),
  },
  { title: "Request id", kind: "wide", cell: ({ request_id }) => <code>{request_id}</code> },
  {
    title: "User",
    kind: "wide",
    cell: ({ user, team, key, key_name }) => withDetails(user, { team, key: key_name ?? key }),
  },
  { title: "Model", cell: ({ model, route }) => withDetails(model, { route }) },
  { title: "Tokens", kind: "number", cell: showTokens },
  {
    title: "Spend",
    kind: "number",
    cell: ({ spend }) => (spend === undefined ? "no price" : <Spend amount={spend} />),
  },
];

function readFilters(fields: Fields): Record<string, string> {
  const filters: Record<string, string> = {};
  for (const { name, isTime } of FILTERS) {
    const text = fields.text(name);
    if (text) filters[name] = isTime ? new Date(`${text}Z`).toISOString() : text;
  }
  const { from, to } = filters;
  if (from && to && from >= to) throw new Error("From must be earlier than Before.");
  return filters;
}

export function Charges({ base, summary }: Scope): JSX.Element {
  const client = useClient();
  const [filters, setFilters] = useState<Record<string, string>>({});
  const path = withQuery(`${base}/charges`, filters);
  const isFiltered = Object.keys(filters).length > 0;
  return (
    <Card
      title="Charges"
      note="What each metered call cost, newest first, for 90 days."
      controls={
        <Form
          verb="Download CSV"
          onSubmit={() => download(client, path, `charges-${summary.tenant}`, "csv")}
        >
          {null}
        </Form>
      }
    >
      <div class="filters" role="search">
        <Form verb="Search" onSubmit={async (fields) => setFilters(readFilters(fields))}>
          {FILTERS.map(({ name, label, isTime }) => (
            <Field key={name} label={label}>
              {isTime ? (
                <input name={name} type="datetime-local" max="9999-12-31T23:59" />
              ) : (
                <input name={name} autocapitalize="off" spellcheck={false} />
              )}
            </Field>
          ))}
        </Form>
      </div>
      <PagedTable
        path={withQuery(path, { order: "desc" })}
        list="charges"
        everyMs={POLL_MS}
        columns={COLUMNS}
        empty={
          isFiltered
            ? "No charge matches. Names and ids must be exact."
            : "No call has been charged yet."
        }
      />
    </Card>
  );
}
