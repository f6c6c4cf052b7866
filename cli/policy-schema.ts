import * as z from "zod";
import { isRecord } from "../src/lib/util/json.ts";
import { policySchema } from "../src/policy/schema.ts";
import { DESCRIPTIONS } from "./policy-descriptions.ts";

type JsonSchema = z.core.JSONSchema.BaseSchema;

/** A string with a secret in it can be judged only once that is filled in. */
const SECRET = String.raw`\$\{.+\}`;

/** JSON Schema has no flags, so a pattern that ignores case must spell out both. */
function bothCases(pattern: string): string {
  return pattern.replaceAll("a-z", "a-zA-Z");
}

function adapt(schema: JsonSchema): void {
  // To zod it describes a TypeScript type. To an editor it would forbid editing.
  delete schema.readOnly;
  if (schema.format === "uri") {
    delete schema.format;
    schema.pattern = String.raw`^\s*[hH][tT][tT][pP][sS]?://`;
  }
  if (schema.pattern !== undefined && !schema.pattern.endsWith(SECRET)) {
    schema.pattern = `${bothCases(schema.pattern)}|${SECRET}`;
  }
}

function describe(schema: unknown, path: readonly string[]): void {
  if (!isRecord(schema)) return;
  const { properties = {}, additionalProperties, items, anyOf = [] } = schema as JsonSchema;
  for (const [key, property] of Object.entries(properties)) {
    const description = DESCRIPTIONS[[...path, key].join(".")];
    if (description) Object.assign(property, { description });
    describe(property, [...path, key]);
  }
  for (const member of [additionalProperties, items]) describe(member, [...path, "*"]);
  for (const option of anyOf) describe(option, path);
}

/** The shape of a policy as it is written, for editors. Units, and rules across keys, are left to `check`. */
export function policyJsonSchema(): JsonSchema {
  const generated = z.toJSONSchema(policySchema, {
    io: "input",
    target: "draft-7",
    override: ({ jsonSchema }) => adapt(jsonSchema),
  });
  // Keys of one type share an object, until they are copied apart.
  const schema = JSON.parse(JSON.stringify(generated)) as JsonSchema;
  describe(schema, []);
  return { title: "Sluicegate policy", ...schema };
}
