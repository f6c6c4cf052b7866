export type Matcher = (value: string) => boolean;

/**
 * Compiles a pattern in which `*` stands for any run of characters. Matching never backtracks, so
 * no value can make it slow.
 */
export function compilePattern(pattern: string): Matcher {
  const [prefix = "", ...middles] = pattern.split("*");
  const suffix = middles.pop();
  if (suffix === undefined) return (value) => value === pattern;

  return (value) => {
    if (!value.startsWith(prefix)) return false;
    let position = prefix.length;
    for (const middle of middles) {
      const found = value.indexOf(middle, position);
      if (found < 0) return false;
      position = found + middle.length;
    }
    return value.length - suffix.length >= position && value.endsWith(suffix);
  };
}

/** Compiles a table whose keys may be patterns. An exact key wins, and then the first that matches. */
export function compilePatternTable<Value>(
  table: Readonly<Record<string, Value>>,
): (name: string) => Value | undefined {
  const exact = new Map(Object.entries(table));
  const patterns = [...exact]
    .filter(([pattern]) => pattern.includes("*"))
    .map(([pattern, value]) => ({ matches: compilePattern(pattern), value }));
  return (name) => exact.get(name) ?? patterns.find(({ matches }) => matches(name))?.value;
}

/** Finds what may need respelling in a path. Most have none of it. */
const UNCANONICAL = /[^a-z\d/._~-]|\/\/|.\/$|^(?!\/)/;

function decodeEscapes(escapes: string): string {
  const bytes = Uint8Array.from(escapes.slice(1).split("%"), (hex) => Number.parseInt(hex, 16));
  return new TextDecoder().decode(bytes);
}

/**
 * The one spelling under which paths are matched. Servers variously ignore case, escapes,
 * `;parameters` and extra slashes, so none of those may lead around a limit.
 */
export function canonicalPath(path: string): string {
  if (!UNCANONICAL.test(path)) return path;
  const segments = path
    .replace(/(?:%[\da-f]{2})+/gi, decodeEscapes)
    .toLowerCase()
    .split(/[/\\]/)
    .map((segment) => segment.split(";", 1)[0]);
  return `/${segments.filter(Boolean).join("/")}`;
}

/** Compiles a pattern for canonical paths. `/events/*` also matches `/events`. */
export function compilePathPattern(pattern: string): Matcher {
  const canonical = canonicalPath(pattern);
  const matches = compilePattern(canonical);
  const folder = canonical.endsWith("/*") ? canonical.slice(0, -2) : undefined;
  return (path) => path === folder || matches(path);
}

/** Splits off the first segments, counting them as matching does. */
export function splitPrefix(path: string, segments: number): [prefix: string, rest: string] {
  if (segments === 0) return ["", path];
  let prefix = "";
  let left = segments;
  for (const piece of path.split(/(?=\/|%2f|%5c)/i)) {
    if (left === 0) break;
    prefix += piece;
    if (canonicalPath(piece) !== "/") left--;
  }
  return [prefix, path.slice(prefix.length).replace(/^%(?:2f|5c)/i, "/")];
}
