import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { PLAIN_LINES, PROGRESS_LINES, REFUSAL_LINES } from "../../src/runtime/sampler.ts";
import { captures, section } from "../support/pages.ts";

const PAGE = readFileSync("docs/reference/logs.md", "utf8");
// Fields are named where they are logged, and so can be listed only from the source.
const SOURCE = ["src", "durable-objects"]
  .flatMap((folder) =>
    readdirSync(folder, { recursive: true, encoding: "utf8" }).map((name) => `${folder}/${name}`),
  )
  .filter((file) => file.endsWith(".ts"))
  .map((file) => readFileSync(file, "utf8").replace(/^\s*\/\/.*/gm, ""))
  .join("\n");

const LOGGING_CALL = /(?<!\.|function )\blog(?:Stream\w+)?(?=\()|xchange\.note(?=\()/g;
const FIELDS_FUNCTION =
  /\): LogFields \{[^]*?return (?=\{\s*[\w.])|#totals\(\):[^]*?return (?=\{)/g;

/** The bracketed text after each match. */
function bracketsAfter(pattern) {
  return [...SOURCE.matchAll(pattern)].map(({ index, 0: match }) => {
    const start = index + match.length;
    let [end, depth] = [start, 0];
    do depth += Number("({".includes(SOURCE[end])) - Number(")}".includes(SOURCE[end++]));
    while (depth > 0);
    return SOURCE.slice(start, end);
  });
}

const LOGGED = [...bracketsAfter(LOGGING_CALL), ...bracketsAfter(FIELDS_FUNCTION)].join("\n");
const column = (heading, at) =>
  captures(section(PAGE, heading), /^\| (`.*)/gm).flatMap((row) =>
    captures(row.split(" | ")[at], /`(\w+)`/g),
  );

test("the table of events has exactly those that are logged", () => {
  const events = captures(SOURCE, /(?:(?<!\.)\blog|new Sampler)\(\s*"(\w+)"/g);
  expect(new Set(column("Events", 0))).toEqual(new Set(events));
});

test("the tables of fields have exactly those that are logged", () => {
  const fields = captures(LOGGED, /(?<=[{,]\s*)(\w+)(?=\s*[:,}])/g);
  expect(new Set([...column("Events", 1), ...column("Fields of a request", 0)])).toEqual(
    new Set(fields),
  );
});

test("no fields are spread into a line from a place that this test does not read", () => {
  expect(new Set(captures(LOGGED, /\.\.\.([\w.#]+)/g))).toEqual(
    new Set(["identityOf", "exchange.notes", "fields", "this.#totals"]),
  );
});

test.each([
  ["refusals_skipped", REFUSAL_LINES],
  ["successes_skipped", PLAIN_LINES],
  ["failures_skipped", PLAIN_LINES],
  ["progress_skipped", PROGRESS_LINES],
])("the table of sampling has the allowance behind %s", (event, { perTenant, inAll }) => {
  expect(section(PAGE, "Sampling")).toContain(`| ${perTenant} | ${inAll} | \`${event}\` |`);
});
