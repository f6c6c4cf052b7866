import { compilePattern } from "../../src/lib/util/pattern.ts";

/**
 * Whether a `.gitignore` covers a file beside it. Git cannot be asked, as the folder may not be
 * a repository yet. A pattern with `?` or `[…]` is taken to cover nothing.
 */
export function isIgnored(gitignore: string, file: string): boolean {
  const last = gitignore
    .split(/\r?\n/)
    .findLast((line) => compilePattern(line.trimEnd().replace(/^!?(?:\*\*)?\/?/, ""))(file));
  return last !== undefined && !last.startsWith("!");
}
