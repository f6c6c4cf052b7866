import { findNodeAtLocation, parseTree, stripComments, type Node } from "jsonc-parser";
import type { Addition } from "./additions.ts";

/** Puts members after a container's last one and its comment. The library's `modify` would part the two. */
function append(text: string, container: Node, members: string[], step: string): string {
  const close = container.offset + container.length - 1;
  const last = container.children?.at(-1);
  const lastEnd = last ? last.offset + last.length : container.offset + 1;
  const tail = text.slice(lastEnd, close);
  const hasTrailingComma = stripComments(tail).includes(",");
  const head = `${text.slice(0, lastEnd)}${last && !hasTrailingComma ? "," : ""}${tail.trimEnd()}`;
  const isOneLine = !text.slice(container.offset, close).includes("\n");
  if (isOneLine && last && !members.join("").includes("\n"))
    return `${head} ${members.join(", ")}${text.slice(lastEnd + tail.trimEnd().length)}`;

  const margin = /^[ \t]*/.exec(text.slice(text.lastIndexOf("\n", container.offset) + 1))?.[0];
  const body = `\n${members.join(",\n")}`.replaceAll("\n", `\n${margin}${step}`);
  const added = `${body}${hasTrailingComma ? "," : ""}\n${margin}`;
  return head + added.replaceAll("\n", text.includes("\r\n") ? "\r\n" : "\n") + text.slice(close);
}

/** Adds to JSON with comments, and keeps every character that it has. */
export function amendJson(text: string, { path, value }: Addition): string {
  const step = /^[ \t]+(?=")/m.exec(text)?.[0] ?? "  ";
  const write = (it: unknown): string => JSON.stringify(it, undefined, step);
  const root = parseTree(text, [], { allowTrailingComma: true });
  const node = root && findNodeAtLocation(root, [...path]);
  if (node) return append(text, node, [value].flat().map(write), step);

  let member: unknown = value;
  for (const [depth, key] of [...path.entries()].toReversed()) {
    const parent = root && findNodeAtLocation(root, path.slice(0, depth));
    if (parent) return append(text, parent, [`${write(key)}: ${write(member)}`], step);
    member = { [key]: member };
  }
  return text;
}
