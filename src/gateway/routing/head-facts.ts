import { credentialSources } from "../../auth/credentials.ts";
import type { RequestMatch } from "../../core/limits/descriptor.ts";
import type { Head } from "../../lib/http/head.ts";
import { readSource, type Source } from "../../lib/http/sources.ts";
import { compilePathPattern } from "../../lib/util/pattern.ts";
import { globalLimitsOf } from "../../policy/global-plans.ts";
import type { Policy, Route } from "../../policy/policy.ts";
import { QUEUE_HEADERS } from "./queue-options.ts";

/** Gives all that a request's operation, and the wording of its refusal, can rest on. */
export type ReadFacts = (head: Head, match: RequestMatch) => string;

/** The caller's address, and the two headers that announce a stream. */
const ALWAYS_READ = ["cf-connecting-ip", "accept", "upgrade"];

function sourcesOf({ auth }: Policy, route: Route): Source[] {
  const { user = [], team = [], session = [], tool = [], model = [] } = route.facts;
  const headers = [
    ...ALWAYS_READ,
    ...QUEUE_HEADERS,
    ...(route.auth ? [route.auth.header] : []),
    ...(route.cors ? ["origin"] : []),
    ...(route.jobs ? ["prefer"] : []),
  ];
  return [
    ...(route.auth ? [] : credentialSources(auth, route)),
    ...(route.isPublic && typeof auth.anonymous_key !== "string" ? auth.anonymous_key : []),
    ...[user, team, session, tool, model].flat(),
    ...headers.map((name) => ({ kind: "header", name }) as const),
  ];
}

/**
 * A reader for each route that takes no fact from a body. Two requests with the same facts differ
 * only in what no limit of a plan can see, such as the query, or the id at the end of a path.
 */
export function headFactReaders(policy: Policy): Map<Route, ReadFacts> {
  const limits = [
    ...policy.planNames.flatMap((name) => policy.plan(name).limits),
    ...globalLimitsOf(policy),
  ];
  const patterns = new Set(limits.flatMap(({ when }) => when.path ?? []));
  const pathMatchers = [...patterns].map(compilePathPattern);

  function readerOf(route: Route): ReadFacts {
    const sources = sourcesOf(policy, route);
    return (head, { method, path }) => {
      let facts = `${route.name} ${method} `;
      for (const matches of pathMatchers) facts += matches(path) ? "+" : "-";
      for (const source of sources) {
        const value = readSource(source, head);
        // With its length in front, no value can pass for two.
        facts += typeof value === "string" ? ` ${value.length}:${value}` : " ";
      }
      return facts;
    };
  }

  const routes = policy.routes.filter((it) => it.protocol === "http" && !it.bodyPointers.length);
  return new Map(routes.map((route) => [route, readerOf(route)]));
}
