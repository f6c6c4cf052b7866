export type SqlValue = ArrayBuffer | Uint8Array | string | number | null | undefined;

/**
 * All of an object's storage: its SQLite tables, and a key-value part beside them. The tables are
 * made by the first write; until then, every read is empty.
 */
export interface Database {
  rows<Row>(query: string, ...values: SqlValue[]): Row[];
  /** Reads rows one at a time. Go through all of them before the next `await`. */
  each<Row>(query: string, ...values: SqlValue[]): Iterable<Row>;
  /** Reads the first column of the first row. */
  value<Value>(query: string, ...values: SqlValue[]): Value | undefined;
  write(query: string, ...values: SqlValue[]): void;
  /** Deletes or changes rows, so where there are no tables there is nothing to do. */
  erase(query: string, ...values: SqlValue[]): void;
  /** The size of all that is stored. */
  readonly bytes: number;
  get<Value>(key: string): Value | undefined;
  put(key: string, value: unknown): void;
  delete(key: string): void;
  /** Runs `work`, and undoes all of it if it throws, the making of the tables too. */
  transact<Result>(work: () => Result): Result;
}

/** The base of a class that keeps one kind of record in an object's database. */
export abstract class Table {
  protected readonly database: Database;

  constructor(database: Database) {
    this.database = database;
  }

  /** Runs a query whose one column, `record`, is JSON, and parses each row. */
  protected records<Record>(query: string, ...values: SqlValue[]): Record[] {
    const rows = this.database.rows<{ record: string }>(query, ...values);
    return rows.map(({ record }) => JSON.parse(record) as Record);
  }
}
