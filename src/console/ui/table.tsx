import type { ComponentChildren, JSX } from "preact";

export interface Column<Row> {
  title: string;
  kind?: "number" | "wide" | "actions";
  cell: (row: Row) => ComponentChildren;
}

interface Props<Row> {
  rows: Row[];
  keyOf: (row: Row) => string | number;
  columns: Column<Row>[];
  /** Shown in place of a table without rows. */
  empty: string;
}

export function Table<Row>({ rows, keyOf, columns, empty }: Props<Row>): JSX.Element {
  if (rows.length === 0) return <p class="empty">{empty}</p>;
  return (
    <table class="rows">
      <thead>
        <tr>
          {columns.map(({ title, kind }) => (
            <th key={title} class={kind} scope="col">
              {title}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((row) => (
          <tr key={keyOf(row)}>
            {columns.map(({ title, kind, cell }) => (
              <td key={title} class={kind} data-title={title}>
                {cell(row)}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}
