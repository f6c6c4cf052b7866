import type { Database } from "../storage/database.ts";
import { Registry, type SavedRegistry } from "./registry.ts";

export const CREATE_METRICS = "CREATE TABLE metrics (part INTEGER PRIMARY KEY, json TEXT NOT NULL)";

/** The most characters of the saved registry in one row. Rows are billed, and each holds 2 MB of ASCII. */
const PART_CHARS = 1_000_000;

export function loadRegistry(database: Database): Registry {
  const parts = database.rows<{ json: string }>("SELECT json FROM metrics ORDER BY part");
  const json = parts.map((part) => part.json).join("");
  return new Registry(json === "" ? undefined : (JSON.parse(json) as SavedRegistry));
}

export function saveRegistry(database: Database, registry: Registry): void {
  const json = JSON.stringify(registry.save());
  const count = Math.ceil(json.length / PART_CHARS);
  for (let part = 0; part < count; part++) {
    const text = json.slice(part * PART_CHARS, (part + 1) * PART_CHARS);
    database.write("INSERT OR REPLACE INTO metrics VALUES (?, ?)", part, text);
  }
  database.erase("DELETE FROM metrics WHERE part >= ?", count);
}
