export type SqlValue = ArrayBuffer | Uint8Array | string | number | null | undefined;

/** An object's SQLite. Its tables are made by the first write; until then, every read is empty. */
export interface Database {
  rows<Row>(query: string, ...values: SqlValue[]): Row[];
  /** The first column of the first row. */
  value<Value>(query: string, ...values: SqlValue[]): Value | undefined;
  write(query: string, ...values: SqlValue[]): void;
  /** Deletes or changes rows, so where there are no tables there is nothing to do. */
  erase(query: string, ...values: SqlValue[]): void;
}

/** For a query whose one column is JSON. */
export function records<Record>(
  database: Database,
  query: string,
  ...values: SqlValue[]
): Record[] {
  const rows = database.rows<{ record: string }>(query, ...values);
  return rows.map(({ record }) => JSON.parse(record) as Record);
}
