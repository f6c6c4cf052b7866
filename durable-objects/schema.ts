import { describeError } from "../src/lib/http/refusal.ts";
import type { Database, SqlValue } from "../src/state/storage/database.ts";

const VERSION_KEY = "schema_version";

type Reset = (reason: string) => void;

/** An object's tables. They are made by the first write, so that a refusal leaves no storage. */
export class Schema implements Database {
  readonly #storage: DurableObjectStorage;
  readonly #migrations: readonly string[];
  readonly #reset: Reset | undefined;
  #version: number;
  #transactions = 0;

  /**
   * Opens an object's storage. `migrations` only ever grows: entry N takes version N to N + 1.
   *
   * An object that decides in memory gives `reset`. A write that throws outside `transact`, as on a
   * full disk, would leave its change half made. The reset drops all that the change has done, in
   * memory and in storage, just as the platform does when it cannot confirm a write.
   */
  constructor(storage: DurableObjectStorage, migrations: readonly string[], reset?: Reset) {
    this.#reset = reset;
    this.#storage = storage;
    this.#migrations = migrations;
    this.#version = storage.kv.get<number>(VERSION_KEY) ?? 0;
    if (this.#version > migrations.length) {
      throw new Error(`Storage has version ${this.#version}, which is newer than this release`);
    }
    if (this.exists) this.ensure();
  }

  get exists(): boolean {
    return this.#version > 0;
  }

  /** Makes or migrates the tables, unless they are up to date. */
  ensure(): this {
    if (this.#version === this.#migrations.length) return this;
    this.#storage.transactionSync(() => {
      for (const sql of this.#migrations.slice(this.#version)) this.#storage.sql.exec(sql);
      this.#storage.kv.put(VERSION_KEY, this.#migrations.length);
    });
    this.#version = this.#migrations.length;
    return this;
  }

  rows<Row>(query: string, ...values: SqlValue[]): Row[] {
    return (this.#read(query, values)?.toArray() ?? []) as Row[];
  }

  each<Row>(query: string, ...values: SqlValue[]): Iterable<Row> {
    return (this.#read(query, values) ?? []) as Iterable<Row>;
  }

  #read(query: string, values: SqlValue[]): ReturnType<SqlStorage["exec"]> | undefined {
    if (!this.exists) return undefined;
    return this.#storage.sql.exec(query, ...values.map((value) => value ?? null));
  }

  value<Value>(query: string, ...values: SqlValue[]): Value | undefined {
    const [row = {}] = this.rows<Record<string, Value | null>>(query, ...values);
    return Object.values(row)[0] ?? undefined;
  }

  write(query: string, ...values: SqlValue[]): void {
    this.#change(() => this.ensure().rows(query, ...values));
  }

  get bytes(): number {
    return this.#storage.sql.databaseSize;
  }

  get<Value>(key: string): Value | undefined {
    return this.#storage.kv.get<Value>(key);
  }

  delete(key: string): void {
    this.#storage.kv.delete(key);
  }

  put(key: string, value: unknown): void {
    this.#change(() => this.ensure().#storage.kv.put(key, value));
  }

  erase(query: string, ...values: SqlValue[]): void {
    this.#change(() => this.rows(query, ...values));
  }

  transact<Result>(work: () => Result): Result {
    const version = this.#version;
    this.#transactions++;
    try {
      return this.#storage.transactionSync(work);
    } catch (error) {
      this.#version = version;
      throw error;
    } finally {
      this.#transactions--;
    }
  }

  deleteAll(): Promise<void> {
    this.#version = 0;
    return this.#storage.deleteAll();
  }

  #change(write: () => void): void {
    try {
      write();
    } catch (error) {
      if (this.#transactions === 0) this.#reset?.(`A write failed: ${describeError(error)}`);
      throw error;
    }
  }
}
