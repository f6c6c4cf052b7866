import { namedTenant } from "../../src/auth/caller.ts";
import { isPlatformEvent, type LogEvent } from "./event.ts";

type Test = (event: LogEvent, wanted: string) => boolean;

const hasPrefix = (id: unknown, prefix: string): boolean =>
  typeof id === "string" && id.startsWith(prefix);

const TESTS = {
  // The log has an id percent-encoded, and the operator may have it from there or from the API.
  tenant: ({ tenant }, wanted) => tenant === wanted || tenant === namedTenant(wanted),
  route: ({ route }, wanted) => route === wanted,
  outcome: ({ outcome }, wanted) => outcome === wanted,
  request: (event, wanted) => hasPrefix(event.request_id, wanted),
  // A job has the id of the request that submitted it, and some lines know it only as that.
  job: (event, wanted) => hasPrefix(event.job_id, wanted) || hasPrefix(event.request_id, wanted),
} satisfies Record<string, Test>;

export type Filters = { readonly [Name in keyof typeof TESTS]?: readonly string[] };

/**
 * Whether an event has one of the values of every filter. News from the platform always passes,
 * since it can be the reason that a wanted line is missing.
 */
export function passes(event: LogEvent, filters: Filters): boolean {
  return (
    isPlatformEvent(event) ||
    Object.entries(TESTS).every(
      ([name, test]) =>
        filters[name as keyof Filters]?.some((wanted) => test(event, wanted)) ?? true,
    )
  );
}
