/** Sets an entry as the newest, and drops the one set longest ago if the table is then too large. */
export function setRecent<Key, Value>(
  table: Map<Key, Value>,
  key: Key,
  value: Value,
  sizeMax: number,
): void {
  table.delete(key);
  table.set(key, value);
  for (const oldest of table.keys()) {
    if (table.size <= sizeMax) return;
    table.delete(oldest);
  }
}
