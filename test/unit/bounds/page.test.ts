import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { captures } from "../../support/pages.ts";

const read = (file) => readFileSync(file, "utf8");

const [TABLES] = read("docs/reference/limits.md").split("\n## Memory");
const NAMES = captures(TABLES, /^\|.* \| (`.*) \|$/gm).flatMap((cell) =>
  captures(cell, /`(\w+)`/g),
);

test("every name on the page is declared in the source", () => {
  const source = ["src", "durable-objects"]
    .flatMap((folder) => readdirSync(folder, { recursive: true }).map((it) => join(folder, it)))
    .filter((file) => file.endsWith(".ts"))
    .map(read);
  const known = captures(source.join("\n"), /^(?:export )?const (\w+)/gm);
  expect(NAMES.length).toBeGreaterThan(50);
  expect(NAMES.filter((name) => !known.includes(name))).toEqual([]);
});
