import { describe, expect, test } from "vitest";
import {
  ADMISSION,
  JOBS,
  MONEY,
  STREAMS,
  TELEMETRY,
  TENANTS,
  UPSTREAMS,
} from "../../../../src/core/metrics/catalog.ts";
import { GAUGE_LIFETIME_MS } from "../../../../src/core/metrics/gauge-set.ts";
import { SERIES_MAX } from "../../../../src/core/metrics/metric-buffer.ts";
import { sample } from "../../../../src/core/metrics/metric.ts";
import { DAY_MS } from "../../../../src/lib/util/units.ts";
import { NAMED_MODELS_MAX } from "../../../../src/state/monitor/counters.ts";
import { NAMED_TENANTS_MAX } from "../../../../src/state/monitor/heavy-tenants.ts";
import {
  BACKLOGS_MAX,
  BUDGETS_MAX,
  BUSY_MS,
  ISOLATES_MAX,
  Registry,
} from "../../../../src/state/monitor/registry.ts";
import { NO_TRAFFIC } from "../../../../src/state/monitor/traffic.ts";
import { figuresOf, isolate } from "../../support/reports.ts";

const MINUTE_MS = 60_000;
const many = (count, make) => Array.from({ length: count }, (_, at) => make(at));

/** A registry on the test's clock. It is saved and loaded before each reading, as by an eviction. */
function openRegistry() {
  let registry = new Registry();
  let nowMs = Date.UTC(2100, 0, 1);
  const next = isolate();
  function snapshot() {
    registry = new Registry(JSON.parse(JSON.stringify(registry.save())));
    return registry.read(nowMs);
  }
  return {
    merge: (report) => registry.merge(report, nowMs),
    tell: (contents) => registry.merge(next(contents), nowMs),
    pass: (ms) => (nowMs += ms),
    snapshot,
    sheds: () => (snapshot(), registry.sheds.read(nowMs)),
    read: (metric) => figuresOf(snapshot().samples, metric),
  };
}

test("sheds are summed over classes and 15 minutes, without the callers that left", () => {
  const { tell, pass, sheds } = openRegistry();
  const shed = (name, code, count) => sample(UPSTREAMS.shed, ["llm", name, code], count);
  tell({ counts: [shed("live", "overloaded", 2), shed("batch", "overloaded", 3)] });
  pass(14 * MINUTE_MS);
  tell({ counts: [shed("live", "overloaded", 10), shed("live", "client_left", 1)] });
  expect(sheds()).toEqual([{ upstream: "llm", code: "overloaded", count: 15 }]);
  pass(MINUTE_MS);
  expect(sheds()).toEqual([{ upstream: "llm", code: "overloaded", count: 10 }]);
});

describe("counters", () => {
  const counts = (route, count = 1) => ({ counts: [sample(ADMISSION.unlimited, [route], count)] });

  test("sum all isolates, and take no report twice, even long after its gauges are gone", () => {
    const { merge, pass, read } = openRegistry();
    const [a, b] = [isolate(), isolate()];
    const reports = [a(counts("r", 1)), b(counts("r", 10)), a(counts("r", 100))];
    expect(reports.map(merge)).toEqual([true, true, true]);
    pass(DAY_MS);
    expect(read(ADMISSION.unlimited)).toEqual({ r: 111 });
    expect(reports.map(merge)).toEqual([false, false, false]);
    expect(read(ADMISSION.unlimited)).toEqual({ r: 111 });
  });

  test("go on counting at the bound, leave newcomers out, and say so", () => {
    const { tell, read } = openRegistry();
    tell({ counts: many(SERIES_MAX + 2, (at) => sample(ADMISSION.unlimited, [`r${at}`], 1)) });
    tell(counts("r0"));
    expect(Object.keys(read(ADMISSION.unlimited))).toHaveLength(SERIES_MAX);
    expect(read(ADMISSION.unlimited).r0).toBe(2);
    expect(read(TELEMETRY.dropped)).toEqual({ series: 2 });
  });

  test("are dropped after 30 days without use", () => {
    const { tell, pass, read } = openRegistry();
    tell(counts("old"));
    pass(30 * DAY_MS);
    tell(counts("new"));
    expect(read(ADMISSION.unlimited)).toEqual({ old: 1, new: 1 });
    pass(DAY_MS);
    tell(counts("new"));
    expect(read(ADMISSION.unlimited)).toEqual({ new: 2 });
  });

  test("name a model only once it has given a result, and only so many", () => {
    const { tell, read } = openRegistry();
    const bought = (model, ...metrics) => metrics.map((it) => sample(it, ["u", model, "p"], 1));
    tell({ counts: bought("invented", MONEY.tokens) });
    expect(read(MONEY.tokens)).toEqual({ "u other p": 1 });

    for (const at of [...many(NAMED_MODELS_MAX + 5, Number), 0])
      tell({ counts: bought(`m${at}`, MONEY.tokens, MONEY.results) });
    expect(Object.keys(read(MONEY.tokens))).toHaveLength(NAMED_MODELS_MAX + 1);
    expect(read(MONEY.tokens)).toMatchObject({ "u m0 p": 2, "u other p": 6 });
  });
});

describe("tenants", () => {
  const traffic = (tenant, requests, tokens = 0) => ({
    tenant,
    traffic: { ...NO_TRAFFIC, requests, tokens },
  });

  function openFull() {
    const rig = openRegistry();
    rig.tell({ tenants: many(NAMED_TENANTS_MAX, (at) => traffic(`t${at}`, 100 + at)) });
    return rig;
  }

  test("take a name at twice the lightest's weight, and `other` gets no burst from it", () => {
    const { tell, read } = openFull();
    tell({ tenants: [traffic("new", 199)] });
    expect(read(TENANTS.requests)).toMatchObject({ t0: 100, other: 199 });
    tell({ tenants: [traffic("new", 2)] });
    expect(read(TENANTS.requests)).toMatchObject({ new: 2, other: 199 });
    expect(read(TENANTS.requests)).not.toHaveProperty("t0");
  });

  test("weigh by their tokens too", () => {
    const { tell, read } = openFull();
    tell({ tenants: [traffic("light", 1, 150_000), traffic("heavy", 1, 250_000)] });
    expect(read(TENANTS.tokens)).toMatchObject({ heavy: 250_000, other: 150_000 });
  });

  test("lose their weight when they go quiet", () => {
    const { tell, pass, read } = openFull();
    pass(60 * MINUTE_MS);
    tell({ tenants: [traffic("new", 1)] });
    expect(read(TENANTS.requests)).toHaveProperty("new", 1);
  });
});

describe("gauges", () => {
  const open = (count) => ({ gauges: [sample(STREAMS.open, ["r", "sse"], count)] });

  test("sum each isolate's last report, until that isolate has gone quiet", () => {
    const { merge, pass, read } = openRegistry();
    const [quiet, lively] = [isolate(), isolate()];
    merge(quiet(open(1)));
    merge(lively(open(10)));
    pass(GAUGE_LIFETIME_MS);
    merge(lively(open(20)));
    expect(read(STREAMS.open)).toEqual({ "r sse": 21 });
    pass(1);
    expect(read(STREAMS.open)).toEqual({ "r sse": 20 });
    pass(GAUGE_LIFETIME_MS);
    expect(read(STREAMS.open)).toEqual({});
  });

  test("are kept for only so many isolates", () => {
    const { merge, read } = openRegistry();
    for (let at = 0; at <= ISOLATES_MAX; at++) merge(isolate()(open(1)));
    expect(read(STREAMS.open)).toEqual({ "r sse": ISOLATES_MAX });
  });

  test("are asked of an upstream only while it has traffic", () => {
    const { tell, pass, snapshot } = openRegistry();
    tell({ counts: [sample(UPSTREAMS.arrivals, ["brief", ""], 1)] });
    pass(BUSY_MS);
    tell({ gauges: [sample(UPSTREAMS.active, ["slow"], 1)] });
    expect(snapshot().busyUpstreams).toEqual(["brief", "slow"]);
    pass(1);
    expect(snapshot().busyUpstreams).toEqual(["slow"]);
  });

  const backlog = (key, count, more) => ({
    key,
    counts: count === 0 ? [] : [["u", "pending", count]],
    oldestPendingMs: 2000,
    validForMs: MINUTE_MS,
    ...more,
  });

  test("of a backlog are its object's last word, age by the clock, and expire", () => {
    const { merge, tell, pass, read } = openRegistry();
    tell({ backlogs: [backlog("a", 1), backlog("b", 10), backlog("c", 100)] });
    pass(10_000);
    merge(isolate()({ backlogs: [backlog("b", 20), backlog("c", 0)] }));
    expect(read(JOBS.unfinished)).toEqual({ "u pending": 21 });
    expect(read(JOBS.oldestPending)).toEqual({ "": 12 });
    pass(MINUTE_MS - 10_000);
    expect(read(JOBS.unfinished)).toEqual({ "u pending": 20 });
    pass(10_000);
    expect([read(JOBS.unfinished), read(JOBS.oldestPending)]).toEqual([{}, { "": 0 }]);
  });

  test("are kept for only so many backlogs", () => {
    const { tell, read } = openRegistry();
    tell({ backlogs: many(BACKLOGS_MAX + 1, (at) => backlog(`t${at}`, 1)) });
    expect(read(JOBS.unfinished)).toEqual({ "u pending": BACKLOGS_MAX });
  });

  test("of budgets are the fullest, until they are withdrawn or expire", () => {
    const { tell, pass, read } = openRegistry();
    const budget = (at, validForMs = MINUTE_MS) => ({
      key: `${at}`,
      tenant: `t${at}`,
      limit: "daily",
      usedRatio: 0.5 + at / 100,
      validForMs,
    });
    const shown = () => Object.keys(read(MONEY.budgetUsed)).toSorted();
    const from = (first, count) => many(count, (at) => `t${first + at} daily`).toSorted();
    tell({ budgets: many(BUDGETS_MAX + 5, budget) });
    expect(shown()).toEqual(from(5, BUDGETS_MAX));
    tell({ budgets: [budget(5, 0)] });
    expect(shown()).toEqual(from(6, BUDGETS_MAX - 1));
    pass(MINUTE_MS);
    expect(shown()).toEqual([]);
  });
});
