import { isRecord } from "../lib/util/json.ts";
import { compilePattern } from "../lib/util/pattern.ts";
import { NAME } from "./fields.ts";
import { listChoices, type Issue, type Path } from "./issue.ts";

/* A view of the policy that no input can fail, so that its checks report beside the schema's. */

/** Reads a value of one kind. A value of another kind reads as absent or empty. */
type Reader<Value> = (value: unknown) => Value;

const isText = (value: unknown): value is string => typeof value === "string";

const anything: Reader<unknown> = (value) => value;
const name: Reader<string | undefined> = (value) => (isText(value) ? value : undefined);
const count: Reader<number | undefined> = (value) =>
  Number.isFinite(value) ? Number(value) : undefined;
const names: Reader<string[]> = (value) => {
  const all: unknown[] = Array.isArray(value) ? value : [value];
  return all.every(isText) ? all : [];
};
/** A route's upstream, or its pool. The schema reports one that is neither, so here it matches any. */
const upstream: Reader<string[]> = (value) =>
  value === undefined || names(value).length > 0 ? names(value) : ["*"];

function list<Item>(read: Reader<Item>): Reader<Item[]> {
  return (value) => (Array.isArray(value) ? Array.from(value, read) : []);
}

/** A table with any keys. Like the schema, it passes over `__proto__`. */
function tables<Value>(read: Reader<Value>): Reader<Record<string, Value>> {
  return (value) =>
    Object.fromEntries(
      Object.entries(isRecord(value) ? value : {})
        .filter(([key]) => key !== "__proto__")
        .map(([key, member]) => [key, read(member)]),
    );
}

function table<Shape>(readers: { [Key in keyof Shape]: Reader<Shape[Key]> }): Reader<Shape> {
  return (value) =>
    Object.fromEntries(
      Object.entries<Reader<unknown>>(readers).map(([key, read]) => [
        key,
        read(isRecord(value) ? value[key] : undefined),
      ]),
    ) as Shape;
}

const when = tables(names);

export const readOutline = table({
  auth: table({ default_plan: name, anonymous: name, jwt: anything }),
  alerts: table({ webhook: name }),
  tenants: tables(name),
  limits: tables(anything),
  plans: tables(table({ extends: name, class: name, limits: tables(anything) })),
  upstreams: tables(
    table({
      url: anything,
      service: name,
      retries: count,
      forward_auth: anything,
      capacity: table({ concurrent: count }),
      classes: tables(table({ reserved: count })),
    }),
  ),
  routes: list(
    table({
      name,
      path: name,
      upstream,
      protocol: name,
      class: name,
      job_class: name,
      jobs: anything,
      notify: name,
      fallback: list(table({ upstream: name })),
      facts: tables(anything),
      when,
      public: anything,
      auth: anything,
      strip_prefix: name,
    }),
  ),
});
export type Outline = ReturnType<typeof readOutline>;

/** The `when` of something that may be a limit. */
export function conditionsOf(limit: unknown): Record<string, string[]> {
  return when(isRecord(limit) && limit.when);
}

/** The issue with a name or pattern that matches none of those `known`. */
export function* dangling(
  path: Path,
  pattern: string | undefined,
  kind: string,
  known: string[],
): Generator<Issue> {
  if (pattern === undefined || known.some(compilePattern(pattern))) return;
  // What is no name is reported where it stands, and would mend nothing here.
  const choices = known.filter((it) => NAME.test(it));
  const fix = choices.length > 0 ? `use ${listChoices(choices)}, or define it` : "define it";
  yield { path, message: `${JSON.stringify(pattern)} names no ${kind}; ${fix}` };
}
