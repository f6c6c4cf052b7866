import { getStaticTOMLValue, parseTOML, type AST } from "toml-eslint-parser";
import { formatPath } from "../../src/policy/issue.ts";
import type { Addition } from "./additions.ts";

function pairsOf(table: object): string[] {
  return Object.entries(table).map(([key, value]) => `${key} = ${JSON.stringify(value)}`);
}

function inline(item: string | object): string {
  return typeof item === "string" ? JSON.stringify(item) : `{ ${pairsOf(item).join(", ")} }`;
}

/** The list that is written in brackets at `wanted`, if there is one. */
function findList(node: AST.TOMLNode, path: unknown[], wanted: string): AST.TOMLArray | undefined {
  if (node.type === "TOMLKeyValue")
    return findList(node.value, [...path, ...getStaticTOMLValue(node.key)], wanted);
  if (node.type === "TOMLArray") {
    if (JSON.stringify(path) === wanted) return node;
    return node.elements.map((it, index) => findList(it, [...path, index], wanted)).find(Boolean);
  }
  const inner = node.type === "TOMLTable" ? node.resolvedKey : path;
  const children: AST.TOMLNode[] = "body" in node ? node.body : [];
  return children.map((child) => findList(child, inner, wanted)).find(Boolean);
}

/** Adds to TOML, and keeps every character that it has. A table in braces takes no new key, so check the result. */
export function amendToml(text: string, { path, value }: Addition): string {
  const insert = (at: number, added: string): string =>
    text.slice(0, at) +
    added.replaceAll("\n", text.includes("\r\n") ? "\r\n" : "\n") +
    text.slice(at);
  const [root] = parseTOML(text, { tomlVersion: "latest" }).body;
  const items = [value].flat();

  const list = findList(root, [], JSON.stringify(path));
  if (list) {
    const last = list.elements.at(-1);
    const added = items.map(inline);
    if (!last) return insert(list.range[0] + 1, added.join(", "));
    if (last.loc.end.line === list.loc.end.line)
      return insert(last.range[1], `, ${added.join(", ")}`);
    // On lines of their own, so that the last item keeps its comment.
    const tail = text.slice(last.range[1], list.range[1] - 1);
    const comma = tail.replace(/#.*/g, "").includes(",") ? "" : ",";
    const lines = added.map((item) => `\n  ${item},`).join("");
    const longer = insert(last.range[1] + tail.trimEnd().length, lines);
    return longer.slice(0, last.range[1]) + comma + longer.slice(last.range[1]);
  }

  const key = formatPath(path);
  const tables = items.filter((item) => typeof item === "object");
  if (tables.length === 0) return insert(0, `${key} = ${JSON.stringify(value)}\n`);
  const header = Array.isArray(value) ? `[[${key}]]` : `[${key}]`;
  const sections = tables.map((table) => `\n${[header, ...pairsOf(table)].join("\n")}\n`);
  return insert(text.length, (text.endsWith("\n") ? "" : "\n") + sections.join(""));
}
