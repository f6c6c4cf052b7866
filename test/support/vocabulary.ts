import * as z from "zod";
import { JOB_ERROR_CODES } from "../../src/lib/http/job-errors.ts";
import { REFUSAL_STATUSES } from "../../src/lib/http/refusal.ts";
import { policySchema } from "../../src/policy/schema.ts";

function* entriesUnder(schema, path) {
  if (typeof schema !== "object") return;
  for (const choice of [...(schema.enum ?? []), schema.const]) {
    if (choice !== undefined) yield { path, choice };
  }
  for (const [key, property] of Object.entries(schema.properties ?? {})) {
    yield { path: [...path, key] };
    yield* entriesUnder(property, [...path, key]);
  }
  yield* entriesUnder(schema.additionalProperties, [...path, "*"]);
  for (const part of [schema.items, schema.anyOf, schema.oneOf, schema.allOf].flat()) {
    yield* entriesUnder(part, path);
  }
}

/** Every key of a policy, and every fixed `choice` of one. In a `path`, `*` is a name of the user's. */
export const policyEntries = () => [
  ...entriesUnder(z.toJSONSchema(policySchema, { io: "input" }), []),
];

export const refusalCodes = () =>
  Object.entries(REFUSAL_STATUSES).map(([code, status]) => ({ code, status }));

/** The codes that a job's `last_error` has beside those of refusals and streams. */
export const jobCodes = () => JOB_ERROR_CODES;
