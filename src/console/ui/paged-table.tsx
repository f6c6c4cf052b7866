import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { withQuery } from "../api/paths.ts";
import { CALM_MS, usePoll } from "../hooks/use-poll.ts";
import { Loaded } from "./loaded.tsx";
import { Table, type Column } from "./table.tsx";

const PAGE_ROWS = "20";

interface Props<Row, List extends string> {
  path: string;
  /** The member of the answer that holds the rows. */
  list: List;
  everyMs?: number;
  columns: Column<Row>[];
  empty: string;
}

/** One of the API's lists, a page at a time, kept fresh. */
export function PagedTable<Row extends { id: string | number }, List extends string>(
  props: Props<Row, List>,
): JSX.Element {
  const { path, list, everyMs = CALM_MS, columns, empty } = props;
  const [trail, setTrail] = useState<{ path: string; cursors: string[] }>();
  const cursors = trail?.path === path ? trail.cursors : [];
  const page = usePoll<Record<List, Row[]> & { next_cursor?: string }>(
    withQuery(path, { limit: PAGE_ROWS, cursor: cursors.at(-1) }),
    everyMs,
  );
  const next = page.data?.next_cursor;
  const isFirst = cursors.length === 0;

  // `aria-disabled`, because a disabled button would drop the focus while the next page loads.
  return (
    <>
      <Loaded from={page}>
        {(data) => (
          <Table
            rows={data[list]}
            keyOf={({ id }) => id}
            columns={columns}
            empty={isFirst ? empty : "There are no more."}
          />
        )}
      </Loaded>
      {(next || !isFirst) && (
        <nav class="pages" aria-label="Pages">
          <button
            aria-disabled={isFirst}
            onClick={() => setTrail({ path, cursors: cursors.slice(0, -1) })}
          >
            Previous
          </button>
          <span class="muted">Page {cursors.length + 1}</span>
          <button
            aria-disabled={!next}
            onClick={() => next && setTrail({ path, cursors: [...cursors, next] })}
          >
            Next
          </button>
        </nav>
      )}
    </>
  );
}
