import type { ComponentChildren, JSX } from "preact";

export interface Column<Row> {
  title: string;
  kind?: "number" | "wide" | "actions";
  /** The name by which the API sorts by this column. */
  sort?: string;
  cell: (row: Row) => ComponentChildren;
}

/** The parameters that sort a list. */
export interface Order {
  readonly sort: string;
  readonly order: "asc" | "desc";
}

interface Sorting {
  readonly current: Order;
  readonly onSort: (order: Order) => void;
}

interface Props<Row> {
  rows: Row[];
  keyOf: (row: Row, at: number) => string | number;
  columns: Column<Row>[];
  /** Shown in place of a table without rows. */
  empty: string;
  sorting?: Sorting;
  /** A last row, which sums the rows of all pages. */
  total?: Row;
}

function heading<Row>({ title, kind, sort }: Column<Row>, sorting?: Sorting): JSX.Element {
  if (!sort || !sorting)
    return (
      <th key={title} class={kind} scope="col">
        {title}
      </th>
    );
  const order = sorting.current.sort === sort ? sorting.current.order : undefined;
  // A first press puts the largest figure first, and names in the alphabet's order.
  const next = (order ? order === "asc" : kind === "number") ? "desc" : "asc";
  return (
    <th key={title} class={kind} scope="col" aria-sort={order && `${order}ending`}>
      <button onClick={() => sorting.onSort({ sort, order: next })}>{title}</button>
    </th>
  );
}

export function Table<Row>(props: Props<Row>): JSX.Element {
  const { rows, keyOf, columns, empty, sorting, total } = props;
  if (rows.length === 0) return <p class="empty">{empty}</p>;
  const cellsOf = (row: Row): JSX.Element[] =>
    columns.map(({ title, kind, cell }) => (
      <td key={title} class={kind} data-title={title}>
        {cell(row)}
      </td>
    ));
  return (
    <table class="rows">
      <thead class={sorting && "sorting"}>
        <tr>{columns.map((column) => heading(column, sorting))}</tr>
      </thead>
      <tbody>
        {rows.map((row, at) => (
          <tr key={keyOf(row, at)}>{cellsOf(row)}</tr>
        ))}
      </tbody>
      {total && (
        <tfoot>
          <tr>
            <td>Total</td>
            {cellsOf(total).slice(1)}
          </tr>
        </tfoot>
      )}
    </table>
  );
}
