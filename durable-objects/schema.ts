const VERSION_KEY = "schema_version";

/** An object's tables. They are made by the first write, so that a refusal leaves no storage. */
export class Schema {
  readonly #storage: DurableObjectStorage;
  readonly #migrations: readonly string[];
  #version: number;

  /** `migrations` only ever grows: entry N takes version N to N + 1. */
  constructor(storage: DurableObjectStorage, migrations: readonly string[]) {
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

  ensure(): void {
    if (this.#version === this.#migrations.length) return;
    this.#storage.transactionSync(() => {
      for (const sql of this.#migrations.slice(this.#version)) this.#storage.sql.exec(sql);
      this.#storage.kv.put(VERSION_KEY, this.#migrations.length);
    });
    this.#version = this.#migrations.length;
  }

  deleteAll(): Promise<void> {
    this.#version = 0;
    return this.#storage.deleteAll();
  }
}
