import assert from "node:assert/strict";
import { canonicalPath, compilePathPattern } from "../../../src/lib/util/pattern.ts";
import { indexRoutes } from "../../../src/policy/route-index.ts";

const PATTERNS_MAX = 20;
/** The platform's limit on a URL. */
const PATH_BYTES_MAX = 16 * 1024;

/** The first line is a path and the others are patterns. The index finds the routes that a scan would. */
export function checkPaths(bytes: Buffer): void {
  const [written = "", ...lines] = bytes.toString("utf8", 0, PATH_BYTES_MAX).split("\n");
  const path = canonicalPath(written);
  // An empty parameter changes nothing, but rules out the short cut for canonical paths.
  assert.equal(path, canonicalPath(`${written};`));

  const patterns = lines.filter((line) => /^[/*]/.test(line)).slice(0, PATTERNS_MAX);
  const matches = (pattern: string): boolean => compilePathPattern(pattern)(path);
  const near = indexRoutes(patterns.map((pattern) => [pattern, pattern]))(path);
  assert.deepEqual(near.filter(matches), patterns.filter(matches));
}
