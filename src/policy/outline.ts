import * as z from "zod";
import { isRecord } from "../lib/util/json.ts";
import { compilePattern } from "../lib/util/pattern.ts";
import { listChoices, type Issue, type Path } from "./issue.ts";

/* A view of the policy that no input can fail, so that its checks report beside the schema's. */

const name = z.string().optional().catch(undefined);
const names = z.union([z.string().transform((one) => [one]), z.array(z.string())]).catch([]);
const when = z.record(z.string(), names).catch({});
const table = <Shape extends z.ZodRawShape>(
  shape: Shape,
): z.ZodType<z.output<z.ZodObject<Shape>>> =>
  z.preprocess((value) => (isRecord(value) ? value : {}), z.object(shape));
const tables = <Value extends z.ZodType>(
  value: Value,
): z.ZodType<Record<string, z.output<Value>>> => z.record(z.string(), value).catch({});
const count = z.number().optional().catch(undefined);
const anything = z.unknown().optional();

export const outlineSchema = table({
  auth: table({ default_plan: name, anonymous: name, jwt: anything }),
  alerts: table({ webhook: name }),
  tenants: tables(name),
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
  routes: z
    .array(
      table({
        name,
        path: name,
        upstream: z.string().optional().catch("*"),
        protocol: name,
        class: name,
        job_class: name,
        jobs: anything,
        notify: name,
        fallback: z.array(table({ upstream: name })).catch([]),
        facts: tables(anything),
        when,
        public: anything,
        auth: anything,
        strip_prefix: name,
      }),
    )
    .catch([]),
});
export type Outline = z.output<typeof outlineSchema>;

/** The `when` of something that may be a limit. */
export function conditionsOf(limit: unknown): Record<string, string[]> {
  return when.parse(isRecord(limit) && limit.when);
}

/** The issue with a name or pattern that matches none of those `known`. */
export function* dangling(
  path: Path,
  pattern: string | undefined,
  kind: string,
  known: string[],
): Generator<Issue> {
  if (pattern === undefined || known.some(compilePattern(pattern))) return;
  const fix = known.length > 0 ? `use ${listChoices(known)}, or define it` : "define it";
  yield { path, message: `${JSON.stringify(pattern)} names no ${kind}; ${fix}` };
}
