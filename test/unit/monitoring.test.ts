import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { METRICS } from "../../src/core/metrics/catalog.ts";
import { captures, section } from "../support/pages.ts";

const read = (file) => readFileSync(file, "utf8");
const RULE_TESTS = read("monitoring/rules.test.yml");

test("the reference has exactly the gateway's metrics, each with its type and labels", () => {
  const reference = section(read("docs/reference/metrics.md"), "Reference");
  const rows = [...reference.matchAll(/^\| `(sluice_\w+)` \| (\w+) \|(.*?)\| \w/gm)];
  expect(rows.map(([, name, type, labels]) => [name, type, captures(labels, /`(\w+)`/g)])).toEqual(
    METRICS.map(({ name, type, labels }) => [name, type, labels]),
  );
});

test("the rule tests use only the gateway's own metrics and labels", () => {
  const known = METRICS.map(({ name, type, labels }) =>
    String(type === "histogram" ? [`${name}_bucket`, ...labels, "le"] : [name, ...labels]),
  );
  const used = captures(RULE_TESTS, /series: (sluice_.*)/g).map((series) =>
    String(captures(series, /(^\w+|\w+(?==))/g)),
  );
  expect(used).not.toHaveLength(0);
  expect(used.filter((series) => !known.includes(series))).toEqual([]);
});

test("git ignores the token that the manual has the operator write", () => {
  const [file] = captures(read("monitoring/prometheus.yml"), /credentials_file: (\S+)/g);
  expect(read("monitoring/.gitignore").split("\n")).toContain(file);
});

describe("the alert rules", () => {
  const rules = read("monitoring/alert-rules.yml").split("- alert: ").slice(1);
  const alerts = rules.map((rule) => [rule.split("\n")[0], rule]);

  test("are those that the manual lists", () => {
    const listed = captures(read("docs/operations/monitoring.md"), /^\| `(Sluice\w+)`/gm);
    expect(listed).toContain("SluiceBreakerOpen");
    expect(alerts.map(([name]) => name)).toEqual(listed);
  });

  test.each(alerts)("%s says what to do, and has a test that fires and clears it", (name, rule) => {
    expect(rule).toMatch(/^ +action: \w/m);
    const checks = captures(RULE_TESTS, new RegExp(`alertname: ${name},?\\s+exp_alerts:(.?)`, "g"));
    expect(checks.map((rest) => (rest ? "quiet" : "firing"))).toEqual(["quiet", "firing", "quiet"]);
  });
});
