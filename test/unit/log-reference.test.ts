import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { LOG_EVENTS } from "../../src/lib/util/log.ts";
import { PLAIN_LINES, PROGRESS_LINES, REFUSAL_LINES } from "../../src/runtime/sampler.ts";
import { captures, section } from "../support/pages.ts";

const PAGE = readFileSync("docs/reference/logs.md", "utf8");

const names = (cell) => captures(cell, /`(\w+)`/g);
const rows = (text) => captures(text, /^\| (`.*)/gm).map((row) => row.split(" | "));
const firstColumn = (text) => rows(text).flatMap(([cell]) => names(cell));

const REQUEST_TABLES = section(PAGE, "Fields of a request");
const IDENTITY = firstColumn(REQUEST_TABLES.split("### The ending")[0]);

test("the page lists every event with exactly its fields", () => {
  const documented = rows(section(PAGE, "Events")).flatMap(([events, cell]) =>
    names(events).map((event) => {
      const listed = [...(cell.startsWith("Identity") ? IDENTITY : []), ...names(cell)];
      return [event, (event === "request" ? firstColumn(REQUEST_TABLES) : listed).toSorted()];
    }),
  );
  const declared = Object.entries(LOG_EVENTS).map(([event, fields]) => [event, fields.toSorted()]);
  expect(Object.fromEntries(documented)).toEqual(Object.fromEntries(declared));
});

test.each([
  ["refusals_skipped", REFUSAL_LINES],
  ["successes_skipped", PLAIN_LINES],
  ["failures_skipped", PLAIN_LINES],
  ["progress_skipped", PROGRESS_LINES],
])("the table of sampling has the allowance behind %s", (event, { perTenant, inAll }) => {
  expect(section(PAGE, "Sampling")).toContain(`| ${perTenant} | ${inAll} | \`${event}\` |`);
});
