import { canonicalPath } from "../lib/util/pattern.ts";

interface Node<Route> {
  /** The routes whose fixed segments lead here or to a node above, in the policy's order. */
  readonly routes: Route[];
  readonly children: Map<string, Node<Route>>;
}

/** A pattern's segments before the first that has a wildcard. */
export function fixedSegments(pattern: string): string[] {
  const segments = canonicalPath(pattern).split("/").filter(Boolean);
  const wildcard = segments.findIndex((segment) => segment.includes("*"));
  return wildcard < 0 ? segments : segments.slice(0, wildcard);
}

function addBelow<Route>(node: Node<Route>, route: Route): void {
  node.routes.push(route);
  for (const child of node.children.values()) addBelow(child, route);
}

/** Finds the routes that a canonical path could match, in a time that does not grow with the others. */
export function indexRoutes<Route>(
  entries: readonly (readonly [pattern: string, Route])[],
): (path: string) => readonly Route[] {
  const root: Node<Route> = { routes: [], children: new Map() };
  for (const [pattern, route] of entries) {
    let node = root;
    for (const segment of fixedSegments(pattern)) {
      const child = node.children.get(segment) ?? { routes: [...node.routes], children: new Map() };
      node.children.set(segment, child);
      node = child;
    }
    addBelow(node, route);
  }
  return (path) => {
    let node = root;
    for (let start = 1; start > 0 && node.children.size > 0;) {
      const end = path.indexOf("/", start);
      const child = node.children.get(path.slice(start, end < 0 ? undefined : end));
      if (!child) break;
      node = child;
      start = end + 1;
    }
    return node.routes;
  };
}
