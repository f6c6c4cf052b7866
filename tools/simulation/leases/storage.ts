type Row = Record<string, unknown>;

interface Table {
  readonly columns: readonly string[];
  readonly key: readonly string[];
  readonly rows: Map<string, Row>;
}

const CREATE = /CREATE TABLE (\w+) \(([^;]*)\)/g;
const INSERT = /^INSERT (?:OR REPLACE )?INTO (\w+) VALUES \(([^)]*)\)/;
const SELECT_OR_DELETE =
  /^(?:SELECT \w+|DELETE) FROM (\w+)(?: WHERE (\w+ = \S+(?: AND \w+ = \S+)*))?$/;

function tableOf(definition: string): Table {
  const [, listedKey, firstColumn] =
    /PRIMARY KEY \((.*?)\)|(\w+) \w+ PRIMARY KEY/.exec(definition) ?? [];
  const columns = [...definition.matchAll(/(\w+) (?:TEXT|INTEGER|REAL|BLOB)/g)].map(
    ([, name = ""]) => name,
  );
  return { columns, key: (listedKey ?? firstColumn)?.split(", ") ?? columns, rows: new Map() };
}

/**
 * An object's storage in memory, as Node 20 has no SQLite. It knows the plain statements of
 * admission, and throws at any other. Its alarm never goes off, as the platform's may be late.
 */
export class MemoryStorage {
  readonly sql = {
    databaseSize: 0,
    exec: (query: string, ...values: unknown[]) => {
      const rows = this.#execute(query.trim().replaceAll(/\s+/g, " "), values);
      return { toArray: () => rows };
    },
  };
  readonly kv = {
    get: (key: string) => structuredClone(this.#values.get(key)),
    put: (key: string, value: unknown) => void this.#values.set(key, structuredClone(value)),
    delete: (key: string) => this.#values.delete(key),
  };
  readonly #tables = new Map<string, Table>();
  readonly #values = new Map<string, unknown>();

  transactionSync<Result>(work: () => Result): Result {
    return work();
  }

  async getAlarm(): Promise<null> {
    return null;
  }

  async setAlarm(): Promise<void> {}

  #execute(query: string, values: unknown[]): Row[] {
    if (/^(?:CREATE|ALTER) /.test(query)) {
      for (const [, name = "", definition = ""] of query.matchAll(CREATE))
        this.#tables.set(name, tableOf(definition));
      return [];
    }
    const [, source = ""] = /^SELECT .*? FROM (\w+)/.exec(query) ?? [];
    if (this.#tables.get(source)?.rows.size === 0) return [];
    const valueOf = (term = ""): unknown => (term === "?" ? values.shift() : Number(term));
    const [, name = "", terms] = INSERT.exec(query) ?? SELECT_OR_DELETE.exec(query) ?? [];
    const table = this.#tables.get(name);
    if (!table) throw new Error(`Unknown statement: ${query}`);

    if (query.startsWith("INSERT")) {
      const given = terms?.split(", ") ?? [];
      const row = Object.fromEntries(table.columns.map((it, at) => [it, valueOf(given[at])]));
      table.rows.set(JSON.stringify(table.key.map((column) => row[column])), row);
      return [];
    }
    const conditions = (terms?.split(" AND ") ?? [])
      .map((term) => term.split(" = "))
      .map(([column = "", term]) => [column, valueOf(term)] as const);
    const found = [...table.rows].filter(([, row]) =>
      conditions.every(([column, value]) => row[column] === value),
    );
    if (query.startsWith("SELECT")) return found.map(([, row]) => row);
    for (const [key] of found) table.rows.delete(key);
    return [];
  }
}
