import type { JSX } from "preact";
import { useRef, useState } from "preact/hooks";
import { withQuery } from "../api/paths.ts";
import { CALM_MS, usePoll } from "../hooks/use-poll.ts";
import { Loaded } from "./loaded.tsx";
import { Table, type Column, type Order } from "./table.tsx";

const PAGE_ROWS = "20";

interface Props<Row, List extends string> {
  path: string;
  /** The member of the answer that holds the rows. */
  list: List;
  everyMs?: number;
  columns: Column<Row>[];
  empty: string;
  /** Makes the table sortable, by the columns that have a `sort`. */
  firstOrder?: Order;
}

type Page<Row, List extends string> = Record<List, Row[]> & { totals?: Row; next_cursor?: string };

/** One of the API's lists, a page at a time, kept fresh. */
export function PagedTable<Row extends object, List extends string>(
  props: Props<Row, List>,
): JSX.Element {
  const { path, list, everyMs = CALM_MS, columns, empty, firstOrder } = props;
  const [order, setOrder] = useState(firstOrder);
  const sorted = withQuery(path, { ...order });
  const [trail, setTrail] = useState<{ path: string; cursors: string[] }>();
  const cursors = trail?.path === sorted ? trail.cursors : [];
  const page = usePoll<Page<Row, List>>(
    withQuery(sorted, { limit: PAGE_ROWS, cursor: cursors.at(-1) }),
    everyMs,
  );
  const next = page.data?.next_cursor;
  const isFirst = cursors.length === 0;

  // A page stays until the next of the same list comes, and with it the focus on a column's heading.
  const last = useRef<{ path: string; data?: Page<Row, List> }>({ path });
  if (page.data || page.error || last.current.path !== path)
    last.current = { path, data: page.data };
  const shown = { ...page, data: last.current.data };
  const none = isFirst ? empty : "There are no more.";

  // `aria-disabled`, because a disabled button would drop the focus while the next page loads.
  return (
    <>
      <Loaded from={shown}>
        {(data) => (
          <Table
            rows={data[list]}
            keyOf={(row, at) => ("id" in row ? String(row.id) : at)}
            columns={columns}
            empty={data.next_cursor ? "None so far. The next page searches further." : none}
            sorting={order && { current: order, onSort: setOrder }}
            total={data.totals}
          />
        )}
      </Loaded>
      {(shown.data?.next_cursor || !isFirst) && (
        <nav class="pages" aria-label="Pages">
          <button
            aria-disabled={isFirst}
            onClick={() => setTrail({ path: sorted, cursors: cursors.slice(0, -1) })}
          >
            Previous
          </button>
          <span class="muted">Page {cursors.length + 1}</span>
          <button
            aria-disabled={!next}
            onClick={() => next && setTrail({ path: sorted, cursors: [...cursors, next] })}
          >
            Next
          </button>
        </nav>
      )}
    </>
  );
}
