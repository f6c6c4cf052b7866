import type * as z from "zod/mini";
import { Refusal } from "../../lib/http/refusal.ts";
import { KIB } from "../../lib/util/units.ts";
import { parseExplained } from "../../policy/explain.ts";
import { formatIssue, type Issue, type Path } from "../../policy/issue.ts";
import type { Inbound } from "../request/inbound.ts";
import type { Contract, Input } from "./endpoint.ts";

export const API_BODY_BYTES_MAX = 16 * KIB;
const ISSUES_SHOWN_MAX = 20;

export function badFields(issues: readonly Issue[]): Refusal {
  const named = issues
    .slice(0, ISSUES_SHOWN_MAX)
    .map((it) => (it.path.length > 0 ? it : { ...it, path: ["body"] }));
  return new Refusal("bad_request", named.map(formatIssue).join(". "));
}

/** zod passes over this key in silence. Nothing deeper than an object of names is looked into by key. */
function protoIssues(value: unknown, path: Path, depth: number): Issue[] {
  if (typeof value !== "object" || value === null || depth === 0) return [];
  return Object.entries(value).flatMap(([key, member]) =>
    key === "__proto__"
      ? [{ path: [...path, key], message: "cannot be a key; use another name" }]
      : protoIssues(member, [...path, key], depth - 1),
  );
}

function parse<Schema extends z.ZodMiniType>(
  schema: Schema,
  given: unknown,
  more: Issue[] = [],
): { value: z.output<Schema> } | Refusal {
  const { value, issues } = parseExplained(schema, given, "json");
  return value === undefined || more.length > 0 ? badFields([...more, ...issues]) : { value };
}

/** Checks a request's query and body against its route's contract. */
export async function readInput(
  { url, body: request }: Inbound,
  contract: Contract,
  tenant?: string,
): Promise<Pick<Input<Record<string, unknown>>, "query" | "body" | "written"> | Refusal> {
  // The query may also carry the credentials.
  const given = [...url.searchParams].filter(([name]) =>
    Object.hasOwn(contract.query?.shape ?? {}, name),
  );
  const query = contract.query ? parse(contract.query, Object.fromEntries(given)) : { value: {} };
  if (query instanceof Refusal) return query;
  if (!contract.body) return { query: query.value, body: undefined, written: undefined };

  request.assign(tenant, contract.bodyBytesMax ?? API_BODY_BYTES_MAX);
  const json = request.isPresent ? await request.json() : { value: {} };
  if (json instanceof Refusal) return json;
  // A route that takes large bodies takes callers' own JSON, in which any key is text.
  const body = parse(
    contract.body,
    json.value,
    protoIssues(json.value, [], contract.bodyBytesMax ? 1 : 4),
  );
  return body instanceof Refusal
    ? body
    : { query: query.value, body: body.value, written: json.value };
}
