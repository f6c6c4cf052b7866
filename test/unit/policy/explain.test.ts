import { expect, test } from "vitest";
import * as z from "zod/mini";
import { parseExplained } from "../../../src/policy/explain.ts";

test.each([
  ["toml", "a table"],
  ["json", "an object"],
])("an issue in %s calls a set of keys %s", (syntax, name) => {
  const schema = z.object({ when: z.object({}), limits: z.record(z.string(), z.number()) });
  expect(parseExplained(schema, { when: 1 }, syntax).issues).toEqual([
    { path: ["when"], message: `must be ${name}` },
    { path: ["limits"], message: `is missing; set it to ${name}` },
  ]);
});
