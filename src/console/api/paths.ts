/** Adds to `path` those parameters that have a value. */
export function withQuery(path: string, query: Record<string, string | undefined>): string {
  const given = Object.entries(query).filter((pair): pair is [string, string] => Boolean(pair[1]));
  if (given.length === 0) return path;
  return `${path}${path.includes("?") ? "&" : "?"}${new URLSearchParams(given).toString()}`;
}

/** The path of one member of a collection, whatever its name holds. */
export function member(collection: string, name: string): string {
  return `${collection}/${encodeURIComponent(name)}`;
}
