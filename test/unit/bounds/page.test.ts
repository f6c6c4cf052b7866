import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { captures } from "../../support/pages.ts";

const read = (file) => readFileSync(file, "utf8");

const [TABLES] = read("docs/reference/limits.md").split("\n## Memory");
const ROWS = captures(TABLES, /^\| (.*) \|$/gm)
  .map((row) => row.split(" | "))
  .filter((cells) => cells.at(-1) !== "Test");

test("every bound on the page names tests that exist", () => {
  const isTested = (cells) => {
    const files = captures(cells.at(-1), /\]\(\.\.\/(test\/.*?\.test\.ts)\)/g);
    return files.length > 0 && files.every((file) => existsSync(file));
  };
  expect(ROWS.length).toBeGreaterThan(80);
  expect(ROWS.filter((cells) => !isTested(cells))).toEqual([]);
});

test("every name on the page is declared in the source, or is a key of the policy", () => {
  const source = ["src", "durable-objects"]
    .flatMap((folder) => readdirSync(folder, { recursive: true }).map((it) => join(folder, it)))
    .filter((file) => file.endsWith(".ts"))
    .map(read);
  const known = [
    ...captures(source.join("\n"), /^(?:export )?(?:const|class) (\w+)/gm),
    ...captures(read("docs/reference/policy.md"), /^\| `(\w+)`/gm),
  ];
  const names = ROWS.flatMap(([name]) => captures(name, /`(?:jobs\.)?(\w+)`/g));
  expect(names.filter((name) => !known.includes(name))).toEqual([]);
});
