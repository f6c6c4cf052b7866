import { readdirSync, readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import * as z from "zod";
import { Refusal } from "../../src/http/refusal.ts";
import { parsePolicy } from "../../src/policy/load.ts";
import { policySchema } from "../../src/policy/schema.ts";
import { STREAM_FAILURES } from "../../src/streams/failure.ts";
import { captures, policiesIn, secretsOf, section } from "../support/pages.ts";

const read = (file) => readFileSync(file, "utf8");

const PAGES = ["README.md", ...readdirSync("docs").map((name) => `docs/${name}`)].filter((page) =>
  page.endsWith(".md"),
);
const POLICY_PAGE = read("docs/policy.md");

/** Every key and every fixed choice in a JSON schema, at any depth. */
function wordsOf(schema) {
  if (typeof schema !== "object" || schema === null) return [];
  const own = [...Object.keys(schema.properties ?? {}), ...(schema.enum ?? []), schema.const];
  return [
    ...own.filter((word) => typeof word === "string"),
    ...Object.values(schema).flatMap(wordsOf),
  ];
}

describe("the example policies", () => {
  const examples = PAGES.flatMap((page) =>
    policiesIn(read(page)).map((toml, at) => [page, at + 1, toml]),
  );

  test("include one in the README and one in the reference", () => {
    expect(examples.map(([page]) => page)).toEqual(
      expect.arrayContaining(["README.md", "docs/policy.md"]),
    );
  });

  test.each(examples)("%s: example %i is a whole, valid policy", (_page, _number, toml) => {
    const { errors, policy } = parsePolicy(toml, secretsOf(toml));
    expect(errors).toBeUndefined();
    expect(policy.routes).not.toHaveLength(0);
  });
});

describe("the policy reference", () => {
  const { properties: tables } = z.toJSONSchema(policySchema, { io: "input" });

  test.each(Object.keys(tables))("names every key and choice of %s in its section", (table) => {
    const own = section(POLICY_PAGE, `\`${table}\``);
    expect(own).not.toBe("");
    // Routes share their conditions with limits, and link to them.
    const [conditions] = captures(POLICY_PAGE, /^### Conditions\n(.*?)^#/gms);
    const prose = (own + conditions).replace(/^```.*?^```/gms, "");
    const named = captures(prose, /`([^`]+)`/g).flatMap((code) => code.split(/[."]/));
    expect(wordsOf(tables[table]).filter((word) => !named.includes(word))).toEqual([]);
  });

  test("is checked down to the most deeply nested keys", () => {
    expect(wordsOf(tables.routes)).toEqual(expect.arrayContaining(["ends", "in-band"]));
    expect(wordsOf(tables.plans)).toEqual(expect.arrayContaining(["rpc", "leaky-bucket"]));
  });
});

test("the table of refusals has exactly the gateway's codes, each with its status", () => {
  // The codes are a type, and so can be listed only from the source.
  const codes = captures(read("src/http/refusal.ts"), /^ {2}(\w+): \d{3},$/gm);
  const rows = captures(section(read("docs/responses.md"), "Refusals"), /^\| (\d{3} \| `\w+`)/gm);
  expect(codes).toContain("rate_limited");
  expect(new Set(rows)).toEqual(
    new Set(codes.map((code) => `${new Refusal(code, "").status} | \`${code}\``)),
  );
});

test("the table of stream errors has exactly the gateway's codes", () => {
  const rows = captures(section(read("docs/streams.md"), "Errors"), /^\| `(\w+)`/gm);
  expect(new Set(rows)).toEqual(new Set(Object.keys(STREAM_FAILURES)));
});
