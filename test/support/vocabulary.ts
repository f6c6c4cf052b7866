import { readFileSync } from "node:fs";
import * as z from "zod";
import { Refusal } from "../../src/lib/http/refusal.ts";
import { policySchema } from "../../src/policy/schema.ts";
import { captures } from "./pages.ts";

const read = (file) => readFileSync(file, "utf8");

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

// These codes are types and literals, and so can be listed only from the source.

export const refusalCodes = () =>
  captures(read("src/lib/http/refusal.ts"), /^ {2}(\w+): \d{3},$/gm).map((code) => ({
    code,
    status: new Refusal(code, "").status,
  }));

/** Those that a job's `last_error` has beside the codes of refusals and streams. */
export const jobCodes = () =>
  captures(
    read("src/gateway/jobs/run-report.ts") + read("src/state/jobs/lifecycle.ts"),
    /\bcode: "(\w+)"/g,
  );
