import { canonicalPath, compilePathPattern, compilePattern } from "../lib/util/pattern.ts";
import type { Issue, Path } from "./issue.ts";
import { dangling, type Outline } from "./outline.ts";

type RouteOutline = Outline["routes"][number];

/**
 * Whether an earlier route takes all that a later one would. A pattern covers another if it matches
 * the other's text, where only a `*` can match a `*`.
 */
function shadows(earlier: RouteOutline, later: RouteOutline): boolean {
  if (earlier.path === undefined || later.path === undefined) return false;
  const coversConditions = Object.entries(earlier.when).every(([key, patterns]) =>
    later.when[key]?.every((value) => patterns.some((pattern) => compilePattern(pattern)(value))),
  );
  return coversConditions && compilePathPattern(earlier.path)(canonicalPath(later.path));
}

function isKnownOn({ protocol = "http", facts }: RouteOutline, fact: string): boolean {
  if (fact in facts) return true;
  return protocol !== "http" && (protocol === "mcp") === (fact !== "model");
}

function* poolFaults(route: RouteOutline, upstreams: Outline["upstreams"]): Generator<string> {
  if (route.protocol === "mcp")
    yield "cannot be a pool on an MCP route, as a session lives on one server; name one upstream";
  const twice = route.upstream.find((name, index) => route.upstream.indexOf(name) < index);
  if (twice !== undefined) yield `names ${twice} twice; name it once, and give it a weight`;

  const members = Object.entries(upstreams).filter(([name]) => route.upstream.includes(name));
  for (const [name, { url, service }] of members) {
    if ((url ?? service) === undefined)
      yield `has ${name} in a pool, whose members each need a url or service; give it one`;
  }
  // A route's or a caller's class must mean something wherever the request goes.
  const classes = members.map(([, it]) => Object.keys(it.classes).toSorted().join());
  const odd = classes.findIndex((it) => it !== classes[0]);
  if (odd > 0)
    yield `is a pool whose members ${members[0]?.[0]} and ${members[odd]?.[0]} differ in the names of their classes; give all the same`;
}

/** Checks that each route leads somewhere, admits somebody and can be reached. */
export function* checkRoutes(
  { auth, plans, upstreams, routes }: Outline,
  hasOtherCallers: boolean,
): Generator<Issue> {
  const upstreamNames = Object.keys(upstreams);
  const hasCallers = hasOtherCallers || auth.jwt !== undefined;
  for (const [index, route] of routes.entries()) {
    const at = (...keys: Path): Path => ["routes", index, ...keys];
    const earlier = routes.slice(0, index);
    if (route.upstream.length === 0)
      yield { path: at("upstream"), message: "is missing; name the upstream that answers it" };
    for (const name of route.upstream)
      yield* dangling(at("upstream"), name, "upstream", upstreamNames);
    if (route.upstream.length > 1)
      for (const message of poolFaults(route, upstreams)) yield { path: at("upstream"), message };
    for (const [entry, { upstream }] of route.fallback.entries()) {
      yield* dangling(at("fallback", entry, "upstream"), upstream, "upstream", upstreamNames);
    }
    for (const plan of route.when.plan ?? []) {
      yield* dangling(at("when", "plan"), plan, "plan", Object.keys(plans));
    }
    if (route.name && earlier.some((other) => other.name === route.name)) {
      const message = `"${route.name}" is taken by an earlier route; rename one`;
      yield { path: at("name"), message };
    }
    if (!hasCallers && route.auth === undefined && route.public !== true) {
      const message =
        "admits nobody; add [auth.jwt], set KEY_SECRET and auth.default_plan, or give the route auth or public = true";
      yield { path: at(), message };
    }

    for (const fact of ["rpc", "tool", "model"] as const) {
      if (!route.when[fact] || isKnownOn(route, fact)) continue;
      const fix =
        fact === "rpc" ? 'set protocol = "mcp"' : `set facts.${fact}, or another protocol`;
      const message = `never matches, as the route knows no ${fact}; ${fix}`;
      yield { path: at("when", fact), message };
    }

    const path = `${canonicalPath(route.path ?? "")}/`;
    const winner = earlier.find((other) => shadows(other, route));
    if (winner) {
      const label = winner.name ? `route "${winner.name}"` : `routes[${routes.indexOf(winner)}]`;
      const message = `is unreachable, because ${label} matches first; move it up`;
      yield { path: at("path"), message };
    } else if (path.startsWith("/_sluice/")) {
      const message = "is unreachable, as /_sluice is the gateway's; change it";
      yield { path: at("path"), message };
    }
    const prefix = canonicalPath(route.strip_prefix ?? "").replace(/^\/$/, "");
    if (prefix.includes("*") || !path.startsWith(`${prefix}/`)) {
      const message = "is not the start of the route's path; use its first segments, or true";
      yield { path: at("strip_prefix"), message };
    }
  }
}
