import { setBounded } from "../../lib/util/bounded-map.ts";
import { Table } from "../storage/database.ts";
import { orphansOf } from "./key-lineage.ts";

export const CREATE_KEYS = `
  CREATE TABLE keys (
    id TEXT PRIMARY KEY,
    hash TEXT NOT NULL,
    expires_at_ms INTEGER,
    record TEXT NOT NULL
  ) WITHOUT ROWID`;

export const KEYS_PER_TENANT_MAX = 1000;

export interface KeyRecord {
  /** The key's id. Ids sort by age. */
  readonly id: string;
  readonly name?: string;
  /** Its maker's own text, by which to find it if the answer with its id is lost. */
  readonly reference?: string;
  readonly user?: string;
  readonly team?: string;
  readonly manage: boolean;
  readonly plan: string;
  readonly createdAtMs: number;
  readonly createdBy: string;
  readonly expiresAtMs?: number;
  /** The ids of the keys that it came of, nearest first. Set once the key that made it is gone. */
  readonly ancestors?: readonly string[];
}

/** A tenant's API keys. Of the key itself, only a hash is kept. */
export class KeyTable extends Table {
  readonly #teams = new Map<string, string>();

  confirms(id: string, hash: string, nowMs: number): boolean {
    const query =
      "SELECT hash FROM keys WHERE id = ? AND (expires_at_ms IS NULL OR expires_at_ms > ?)";
    return this.database.value<string>(query, id, nowMs) === hash;
  }

  get(id: string): KeyRecord | undefined {
    return this.records<KeyRecord>("SELECT record FROM keys WHERE id = ?", id)[0];
  }

  /** The team that a key is in now, or "" for none. */
  teamOf(id: string): string {
    let team = this.#teams.get(id);
    if (team === undefined)
      setBounded(this.#teams, id, (team = this.get(id)?.team ?? ""), KEYS_PER_TENANT_MAX);
    return team;
  }

  list(limit: number, afterId = ""): KeyRecord[] {
    const query = "SELECT record FROM keys WHERE id > ? ORDER BY id LIMIT ?";
    return this.records(query, afterId, limit);
  }

  /** Stores a key, and returns whether there was room. Expired keys stay until their room is needed. */
  add(key: KeyRecord, hash: string, nowMs: number): boolean {
    const isFull = (): boolean =>
      (this.database.value<number>("SELECT count(*) FROM keys") ?? 0) >= KEYS_PER_TENANT_MAX;
    if (isFull()) {
      const query = "SELECT id FROM keys WHERE expires_at_ms <= ?";
      this.remove(this.database.rows<{ id: string }>(query, nowMs).map(({ id }) => id));
    }
    if (isFull()) return false;
    const insert = "INSERT INTO keys VALUES (?, ?, ?, ?)";
    this.database.write(insert, key.id, hash, key.expiresAtMs, JSON.stringify(key));
    return true;
  }

  update(key: KeyRecord): void {
    const update = "UPDATE keys SET expires_at_ms = ?, record = ? WHERE id = ?";
    this.database.write(update, key.expiresAtMs, JSON.stringify(key), key.id);
    this.#teams.delete(key.id);
  }

  remove(ids: readonly string[]): void {
    if (ids.length === 0) return;
    for (const orphan of orphansOf(ids, this.list(KEYS_PER_TENANT_MAX))) this.update(orphan);
    for (const id of ids) this.database.erase("DELETE FROM keys WHERE id = ?", id);
  }
}
