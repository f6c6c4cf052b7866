import { readFileSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { startMixedTraffic } from "../support/mixed-traffic.ts";
import { captures } from "../support/pages.ts";
import { missingPrograms, promtool, startPrometheus } from "../support/prometheus.ts";

const ADMIN_TOKEN = "an operator's token for tests, long enough";
const PATIENCE = { timeout: 45_000, interval: 500 };

const missing = missingPrograms().join(" or ");
if (missing) {
  if (process.env.REQUIRE_PROMETHEUS) throw new Error(`There is no ${missing} on PATH.`);
  process.stderr.write(`\nSkipped the tests with Prometheus: there is no ${missing} on PATH.\n`);
}

const dashboard = JSON.parse(readFileSync("monitoring/grafana-dashboard.json", "utf8"));

describe.skipIf(missing)("with a real Prometheus", () => {
  let traffic;
  let prometheus;
  let instance;

  beforeAll(async () => {
    traffic = await startMixedTraffic(ADMIN_TOKEN);
    instance = new URL(traffic.gateway.url).host;
    prometheus = await startPrometheus(instance, ADMIN_TOKEN);
  });
  afterAll(async () => {
    await prometheus?.stop();
    await traffic?.stop();
  });

  /** Waits until each query has had a result that carries all of its `labels`. */
  async function expectData(queries) {
    expect(queries).not.toHaveLength(0);
    const unanswered = new Set(queries);
    async function ask() {
      for (const query of unanswered) {
        const { expr, labels = [] } = query;
        const results = await prometheus.query(expr);
        const isComplete = (result) => labels.every((name) => name in result.labels);
        if (results.some(isComplete)) unanswered.delete(query);
      }
      return [...unanswered];
    }
    await expect.poll(ask, PATIENCE).toEqual([]);
  }

  test("the sample configuration and its rules pass promtool's checks", async () => {
    const { status, output } = await promtool(["check", "config", prometheus.config]);
    expect(status, output).toBe(0);
    expect(output).toMatch(/alert-rules.yml\s+SUCCESS/);
  });

  test("the rule tests pass", async () => {
    const { status, output } = await promtool(["test", "rules", "monitoring/rules.test.yml"]);
    expect(status, output).toBe(0);
  });

  test("every query of the dashboard returns data, with the labels of its legend", async () => {
    const targets = dashboard.panels.flatMap((panel) => panel.targets ?? []);
    await expectData(
      targets.map(({ expr, legendFormat = "" }) => ({
        expr: expr.replaceAll("$gateway", instance).replace(/\$__(rate_interval|range)/g, "1m"),
        labels: captures(legendFormat, /{{(\w+)}}/g),
      })),
    );
  });

  test("the dashboard finds the gateway for its menu", async () => {
    const { query } = dashboard.templating.list.find(({ name }) => name === "gateway");
    const [, expr, label] = /^label_values\((\w+), (\w+)\)$/.exec(query);
    await expectData([{ expr: `${expr}{${label}="${instance}"}` }]);
  });

  test("every selector in the rules matches live series, and every rule evaluates", async () => {
    const queries = (await prometheus.rules()).map((rule) => rule.query).join("\n");
    const selectors = captures(queries, /((?:[\w:]*sluice_[\w:]+|\bup\b)(?:{.*?})?)/g);
    await expectData([...new Set(selectors)].map((expr) => ({ expr })));
    const unhealthy = async () =>
      (await prometheus.rules()).filter(({ health }) => health !== "ok");
    await expect.poll(unhealthy, PATIENCE).toEqual([]);
  });

  test("a spent budget and a dead job raise their alerts, and say whose they are", async () => {
    const summaries = async () =>
      (await prometheus.rules())
        .flatMap((rule) => rule.alerts ?? [])
        .filter(({ state }) => state === "firing")
        .map(({ annotations }) => annotations.summary);
    await expect
      .poll(summaries, PATIENCE)
      .toEqual(
        expect.arrayContaining([
          "Tenant globex has used 100% of its budget monthly.",
          "A job on route report has used up its attempts.",
        ]),
      );
  });

  test.each([
    ["tools", "a full queue", 1.5],
    ["down", "an open breaker", 1],
    ["mock", "steady traffic", 0.5],
  ])("the manual's KEDA query for %s, which has %s, gives %d", async (upstream, _state, factor) => {
    const [query] = captures(
      readFileSync("docs/operations/monitoring.md", "utf8"),
      /query: >-\n(.*?)\n *threshold/gs,
    );
    const ask = () => prometheus.query(query.replaceAll('"tools"', `"${upstream}"`));
    await expect.poll(ask, PATIENCE).toEqual([{ labels: {}, value: factor }]);
  });

  // Last, when the traffic has left its mark on every group of metrics.
  test("the gateway's text passes promtool's checks", async () => {
    const headers = { authorization: `Bearer ${ADMIN_TOKEN}` };
    const text = await (await traffic.gateway.fetch("/_sluice/metrics", { headers })).text();
    expect(text).toMatch(/^sluice_gate_seconds_bucket{/m);
    expect(await promtool(["check", "metrics"], text)).toEqual({ status: 0, output: "" });
  });
});
