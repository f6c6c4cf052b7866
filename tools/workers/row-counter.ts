type Cursor = SqlStorageCursor<Record<string, SqlStorageValue>>;

// Local workerd runs a Worker and its objects in one isolate, so they share this.
// A cursor's counts grow as it is read, and so are summed only when asked for.
const cursors: Cursor[] = [];

/** Counts the rows of every statement that an object runs from now on. */
export function countRows({ storage: { sql } }: DurableObjectState): void {
  const exec = sql.exec.bind(sql);
  sql.exec = <Row extends Record<string, SqlStorageValue>>(query: string, ...values: unknown[]) => {
    const cursor = exec<Row>(query, ...values);
    cursors.push(cursor);
    return cursor;
  };
}

/** The rows since the last call. */
export function takeRows(): Response {
  const rows = { read: 0, written: 0 };
  for (const { rowsRead, rowsWritten } of cursors.splice(0)) {
    rows.read += rowsRead;
    rows.written += rowsWritten;
  }
  return Response.json(rows);
}
