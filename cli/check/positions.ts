import { parseTOML, type AST } from "toml-eslint-parser";
import type { Path } from "../../src/policy/issue.ts";

/** A place in a file. Both numbers count from 1. */
export interface Position {
  readonly line: number;
  readonly column: number;
}

const nameOf = (key: AST.TOMLBare | AST.TOMLQuoted): string =>
  key.type === "TOMLBare" ? key.name : key.value;

/** Finds where a path is written in valid TOML. A key that is missing is placed at its table. */
export function indexPositions(toml: string): (path: Path) => Position {
  const positions = new Map<string, Position>();

  function note(path: Path, { loc: { start } }: AST.TOMLNode): void {
    const id = JSON.stringify(path);
    if (!positions.has(id)) positions.set(id, { line: start.line, column: start.column + 1 });
  }

  function visit(node: AST.TOMLNode, path: Path): void {
    if (node.type === "TOMLKeyValue") {
      const inner = [...path];
      for (const key of node.key.keys) {
        inner.push(nameOf(key));
        note(inner, key);
      }
      visit(node.value, inner);
    } else if (node.type === "TOMLArray") {
      for (const [index, item] of node.elements.entries()) {
        note([...path, index], item);
        visit(item, [...path, index]);
      }
    } else if (node.type === "TOMLTable") {
      const { resolvedKey } = node;
      // A table's own header is a better place than an earlier header that passed through it.
      positions.delete(JSON.stringify(resolvedKey));
      for (const at of resolvedKey.keys()) note(resolvedKey.slice(0, at + 1), node);
      for (const pair of node.body) visit(pair, resolvedKey);
    } else if (node.type === "TOMLInlineTable" || node.type === "TOMLTopLevelTable") {
      for (const child of node.body) visit(child, path);
    }
  }

  const positionOf = (path: Path): Position =>
    path.length === 0
      ? { line: 1, column: 1 }
      : (positions.get(JSON.stringify(path)) ?? positionOf(path.slice(0, -1)));

  visit(parseTOML(toml, { tomlVersion: "latest" }).body[0], []);
  return positionOf;
}
