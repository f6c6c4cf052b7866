import type * as z from "zod";
import { RequestBody } from "../gate/body.ts";
import type { Exchange } from "../gate/exchange.ts";
import { Refusal } from "../http/refusal.ts";
import { parseExplained } from "../policy/explain.ts";
import { formatFault, type Fault, type Path } from "../policy/fault.ts";
import { KIB } from "../policy/units.ts";
import type { Contract, Input } from "./endpoint.ts";

export const API_BODY_BYTES_MAX = 16 * KIB;
const FAULTS_SHOWN_MAX = 20;

export function badFields(faults: readonly Fault[]): Refusal {
  const named = faults
    .slice(0, FAULTS_SHOWN_MAX)
    .map((it) => (it.path.length > 0 ? it : { ...it, path: ["body"] }));
  return new Refusal("bad_request", named.map(formatFault).join(". "));
}

/** zod passes over this key in silence. Nothing deeper than an object of names is looked into by key. */
function protoFaults(value: unknown, path: Path, depth: number): Fault[] {
  if (typeof value !== "object" || value === null || depth === 0) return [];
  return Object.entries(value).flatMap(([key, member]) =>
    key === "__proto__"
      ? [{ path: [...path, key], message: "cannot be a key; use another name" }]
      : protoFaults(member, [...path, key], depth - 1),
  );
}

function parse<Schema extends z.ZodType>(
  schema: Schema,
  given: unknown,
  more: Fault[] = [],
): { value: z.output<Schema> } | Refusal {
  const { value, faults } = parseExplained(schema, given);
  return value === undefined || more.length > 0 ? badFields([...more, ...faults]) : { value };
}

/** Checks a request's query and body against its route's contract. */
export async function readInput(
  exchange: Exchange,
  contract: Contract,
): Promise<Pick<Input<Record<string, unknown>>, "query" | "body" | "written"> | Refusal> {
  // The query may also carry the credentials.
  const given = [...exchange.url.searchParams].filter(([name]) =>
    Object.hasOwn(contract.query?.shape ?? {}, name),
  );
  const query = contract.query ? parse(contract.query, Object.fromEntries(given)) : { value: {} };
  if (query instanceof Refusal) return query;
  if (!contract.body) return { query: query.value, body: undefined, written: undefined };

  const request = new RequestBody(exchange, contract.bodyBytesMax ?? API_BODY_BYTES_MAX);
  const json = request.isPresent ? await request.json() : { value: {} };
  if (json instanceof Refusal) return json;
  // A route that takes large bodies takes callers' own JSON, in which any key is text.
  const body = parse(
    contract.body,
    json.value,
    protoFaults(json.value, [], contract.bodyBytesMax ? 1 : 4),
  );
  return body instanceof Refusal
    ? body
    : { query: query.value, body: body.value, written: json.value };
}
