import fc from "fast-check";
import { expect, test } from "vitest";
import { ADMISSION, STREAMS, TELEMETRY, TENANTS } from "../../../src/core/metrics/catalog.ts";
import { GAUGE_LIFETIME_MS } from "../../../src/core/metrics/gauge-set.ts";
import { sample } from "../../../src/core/metrics/metric.ts";
import { anonymousTenant } from "../../../src/lib/util/names.ts";
import {
  ALERTS_PER_TENANT_MAX,
  REPORT_ITEMS_MAX,
  Reporter,
  UNACKNOWLEDGED_MAX,
} from "../../../src/runtime/reporter.ts";
import { breakerAlert } from "../../../src/state/monitor/alert.ts";
import { Registry } from "../../../src/state/monitor/registry.ts";
import { NO_TRAFFIC } from "../../../src/state/monitor/traffic.ts";
import { figuresOf } from "../support/reports.ts";

const ONE_REQUEST = { ...NO_TRAFFIC, requests: 1 };

function deliver(reporter, nowMs = 0) {
  const reports = reporter.take(nowMs);
  reporter.acknowledge(reports);
  return reports;
}

test("every request counts once, whichever reports and answers are lost or overtaken", () => {
  const fate = fc.constantFrom("taken", "lost", "lost", "unanswered", "unanswered", "late");
  const steps = fc.array(fc.tuple(fc.nat(1), fate), { size: "large", maxLength: 120 });
  fc.assert(
    fc.property(steps, (sendings) => {
      const reporters = [new Reporter(), new Reporter()];
      const registry = new Registry();
      const merge = (reports) => reports.forEach((it) => registry.merge(it, 0));
      const late = [];
      for (const [at, outcome] of sendings) {
        reporters[at].metrics.add(ADMISSION.unlimited, ["r"]);
        const reports = reporters[at].take(0);
        expect(reports.length).toBeLessThanOrEqual(UNACKNOWLEDGED_MAX);
        if (outcome === "late") late.unshift(reports);
        else if (outcome !== "lost") merge(reports);
        if (outcome === "taken") reporters[at].acknowledge(reports);
      }
      late.forEach(merge);
      // The second turn brings what was summed while the first reports were waiting.
      for (const reporter of [...reporters, ...reporters]) merge(deliver(reporter));

      const { r: counted = 0 } = figuresOf(registry.read(0).samples, ADMISSION.unlimited);
      expect(counted).toBe(sendings.length);
    }),
  );
});

test("what is open is reported until it ends or is not renewed, and then the isolate falls silent", () => {
  const reporter = new Reporter();
  const [ended, forgotten, renewed] = [1, 10, 100].map((count) => ({
    renewedAtMs: 0,
    read: () => [sample(STREAMS.open, ["r", "sse"], count)],
  }));
  const openAt = (nowMs) =>
    deliver(reporter, nowMs).map(({ gauges }) => figuresOf(gauges, STREAMS.open));
  expect(openAt(0)).toEqual([]);
  const [removeEnded] = [ended, forgotten, renewed].map((member) => reporter.gauges.add(member));
  expect(openAt(0)).toEqual([{ "r sse": 111 }]);

  removeEnded();
  renewed.renewedAtMs = GAUGE_LIFETIME_MS;
  expect(openAt(GAUGE_LIFETIME_MS)).toEqual([{ "r sse": 110 }]);
  expect(openAt(GAUGE_LIFETIME_MS + 1)).toEqual([{ "r sse": 100 }]);
  expect(openAt(3 * GAUGE_LIFETIME_MS)).toEqual([{}]);
  expect(openAt(3 * GAUGE_LIFETIME_MS)).toEqual([]);
});

test("anonymous tenants, and those for whom a report has no room, count as `other`", () => {
  const reporter = new Reporter();
  const names = Array.from({ length: REPORT_ITEMS_MAX + 2 }, (_, at) => `t${at}`);
  for (const tenant of [anonymousTenant("192.0.2.1"), ...names, "t0"])
    reporter.addTraffic(tenant, "free", ONE_REQUEST, 0);

  const [{ tenants, counts }] = deliver(reporter);
  expect(tenants).toHaveLength(REPORT_ITEMS_MAX);
  expect(tenants[0]).toMatchObject({ tenant: "t0", traffic: { requests: 2 } });
  expect(figuresOf(counts, TENANTS.requests)).toEqual({ other: 3 });
});

test("one tenant's dead jobs fill only its own share of a report's alerts", () => {
  const reporter = new Reporter();
  const raise = (tenant, key) => reporter.raise({ type: "job.dead", key, data: { tenant } });
  for (let job = 0; job < ALERTS_PER_TENANT_MAX + 4; job++) raise("noisy", `${job}`);
  raise("quiet", "same");
  raise("quiet", "same");

  const [{ alerts, counts }] = deliver(reporter);
  expect(alerts.map(({ data }) => data.tenant)).toEqual([
    ...Array(ALERTS_PER_TENANT_MAX).fill("noisy"),
    "quiet",
  ]);
  expect(figuresOf(counts, TELEMETRY.dropped)).toEqual({ alerts: 4 });
});

test("an outage that opens many breakers at once is told of each", () => {
  const reporter = new Reporter();
  const upstreams = Array.from({ length: ALERTS_PER_TENANT_MAX + 1 }, (_, at) => `u${at}`);
  for (const upstream of upstreams) reporter.raise(breakerAlert(upstream, 0));
  expect(deliver(reporter)[0].alerts.map(({ data }) => data.upstream)).toEqual(upstreams);
});
