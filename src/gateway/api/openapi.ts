import * as z from "zod/mini";
import type { JsonRecord } from "../../lib/util/json.ts";
import { ROLE_SECRETS } from "../../policy/roles.ts";
import { API_PREFIX, type Contract, type Endpoint } from "./endpoint.ts";
import { LOCATION_PARAMETER } from "./placement.ts";
import { rolesFor } from "./roles.ts";

/*
 * Zod's own JSON Schema is what OpenAPI 3.1 takes. `@hono/zod-openapi` imports zod as a whole, with
 * every locale, which nearly doubles the Worker and is paid for at each start.
 */

type JsonSchema = z.core.JSONSchema.BaseSchema;

const SECURITY_SCHEMES = {
  tenant: { type: "http", scheme: "bearer", description: "A JWT or a Sluicegate key" },
  ...Object.fromEntries(
    Object.entries(ROLE_SECRETS).map(([role, secret]) => [
      role,
      { type: "http", scheme: "bearer", description: `The secret ${secret}` },
    ]),
  ),
};

function problemSchema(): z.ZodMiniType {
  return z.looseObject({
    type: z.string(),
    title: z.string(),
    status: z.int(),
    detail: z.string(),
    code: z.string(),
    request_id: z.string(),
    retry_after_ms: z.optional(z.int()),
    "violated-policies": z.optional(z.array(z.string())),
    current: z.optional(z.object({ version: z.string(), definition: z.unknown() })),
  });
}

function tidy(schema: JsonSchema): void {
  // To zod it describes a TypeScript type. To OpenAPI it would mean that a request may not send it.
  delete schema.readOnly;
  // The pattern of a name ignores case, which JSON Schema cannot say.
  delete schema.propertyNames;
  if (schema.format === "date-time") delete schema.pattern;
  if (schema.minimum === Number.MIN_SAFE_INTEGER) delete schema.minimum;
  if (schema.maximum === Number.MAX_SAFE_INTEGER) delete schema.maximum;
}

/** As `input`, an answer's objects stay open to the members that a later release adds. */
function schemaOf(type: z.ZodMiniType): JsonSchema {
  const { $schema: _, ...schema } = z.toJSONSchema(type, {
    io: "input",
    override: ({ jsonSchema }) => tidy(jsonSchema),
  });
  return schema;
}

function parametersOf({ path, query, headers = {} }: Contract): JsonRecord[] {
  const { properties = {}, required = [] } = query ? schemaOf(query) : {};
  return [
    ...[...path.matchAll(/\{(\w+)\}/g)].map(([, name]) => ({
      name,
      in: "path",
      required: true,
      schema: { type: "string" },
    })),
    ...Object.entries(properties).map(([name, schema]) => ({
      name,
      in: "query",
      required: required.includes(name),
      schema,
    })),
    ...Object.entries(headers).map(([name, description]) => ({
      name,
      in: "header",
      description,
      schema: { type: "string" },
    })),
  ];
}

function replyOf(forms: Contract["replies"][number]): JsonRecord {
  const media = [forms]
    .flat()
    .map((form): [string, JsonRecord] =>
      typeof form === "string"
        ? [form, { schema: { type: "string" } }]
        : ["application/json", { schema: schemaOf(form) }],
    );
  const content = media.length > 0 ? Object.fromEntries(media) : undefined;
  return { description: "Success", content };
}

function operationOf(endpoint: Endpoint, refusal: JsonRecord): JsonRecord {
  const { summary, access, body, replies } = endpoint;
  const parameters = parametersOf(endpoint);
  if (access === "operator" && endpoint.subject === "tenant") parameters.push(LOCATION_PARAMETER);
  const schemes = access === "operator" ? rolesFor(endpoint) : ["tenant"];
  return {
    summary,
    "x-access": access,
    security: access === "anyone" ? [] : schemes.map((scheme) => ({ [scheme]: [] })),
    parameters: parameters.length > 0 ? parameters : undefined,
    requestBody: body && { content: { "application/json": { schema: schemaOf(body) } } },
    responses: {
      ...Object.fromEntries(
        Object.entries(replies).map(([status, forms]) => [status, replyOf(forms)]),
      ),
      default: refusal,
    },
  };
}

export function openApiDocument(endpoints: readonly Endpoint[]): JsonRecord {
  const refusal = {
    description: "A refusal",
    content: { "application/problem+json": { schema: schemaOf(problemSchema()) } },
  };
  const paths: Record<string, JsonRecord> = {};
  for (const endpoint of endpoints) {
    const operations = (paths[API_PREFIX + endpoint.path] ??= {});
    operations[endpoint.method.toLowerCase()] = operationOf(endpoint, refusal);
  }
  return {
    openapi: "3.1.0",
    info: { title: "Sluicegate", version: "1" },
    components: { securitySchemes: SECURITY_SCHEMES },
    paths,
  };
}
