import fc from "fast-check";
import { expect, test } from "vitest";
import {
  ADMISSION,
  MONEY,
  STREAMS,
  TELEMETRY,
  TENANTS,
} from "../../../../src/core/metrics/catalog.ts";
import { expose } from "../../../../src/core/metrics/exposition.ts";
import { MetricBuffer, SERIES_MAX } from "../../../../src/core/metrics/metric-buffer.ts";
import { sample } from "../../../../src/core/metrics/metric.ts";
import { toHeaderValue } from "../../../../src/lib/http/head.ts";
import { moneySamples } from "../../../../src/state/monitor/derived.ts";
import { parseMetrics } from "../../../support/metrics.ts";
import { figuresOf } from "../../support/reports.ts";

const shown = (samples) => parseMetrics(expose(samples));

test("a histogram's bucket counts all that is at most its bound, over any split into reports", () => {
  const { bounds } = STREAMS.eventBytes;
  const size = fc.oneof(fc.constantFrom(...bounds), fc.nat(2 * bounds.at(-1)));
  fc.assert(
    fc.property(fc.array(fc.array(size, { minLength: 1 }), { minLength: 1 }), (reports) => {
      const buffer = new MetricBuffer();
      const metrics = shown(
        reports.flatMap((sizes) => {
          for (const it of sizes) buffer.observe(STREAMS.eventBytes, ["r"], it);
          return buffer.take();
        }),
      );
      const all = reports.flat();
      expect(metrics.select("stream_event_bytes_bucket").map(({ value }) => value)).toEqual(
        [...bounds, Infinity].map((bound) => all.filter((it) => it <= bound).length),
      );
      expect(metrics.sum("stream_event_bytes_count")).toBe(all.length);
      expect(metrics.sum("stream_event_bytes_sum")).toBe(all.reduce((sum, it) => sum + it));
    }),
  );
});

test("any name comes back from its label, as one series", () => {
  const piece = fc.oneof(
    fc.string({ unit: "binary" }),
    fc.constantFrom(...'"\\\n\t{},%n'.split("")),
  );
  fc.assert(
    fc.property(fc.array(piece), (pieces) => {
      const name = pieces.join("");
      const { samples } = shown([sample(TENANTS.requests, [toHeaderValue(name)], 1)]);
      expect(samples.map(({ labels }) => decodeURIComponent(labels.tenant))).toEqual([name]);
    }),
  );
});

test("a clock that steps back takes nothing from a counter or a sum", () => {
  const buffer = new MetricBuffer();
  for (const figure of [2, -1]) {
    buffer.observe(ADMISSION.gateSeconds, ["r"], figure);
    buffer.add(STREAMS.eventsIn, ["r"], figure);
  }
  const metrics = shown(buffer.take());
  expect([metrics.sum("gate_seconds_sum"), metrics.sum("stream_events_in_total")]).toEqual([2, 2]);
});

test("an isolate's buffer is bounded, and counts what it left out", () => {
  const buffer = new MetricBuffer();
  for (let at = 0; at < SERIES_MAX + 3; at++) buffer.add(ADMISSION.unlimited, [`r${at}`]);
  const samples = buffer.take();
  expect(samples).toHaveLength(SERIES_MAX + 1);
  expect(figuresOf(samples, TELEMETRY.dropped)).toEqual({ series: 3 });
});

test("money adds up without rounding, and each upstream has its own share of waste", () => {
  const buffer = new MetricBuffer();
  for (let call = 0; call < 3; call++) buffer.add(MONEY.spend, ["a", "m", "p"], 100_000_000);
  buffer.add(MONEY.results, ["a", "m", "p"], 2);
  buffer.add(MONEY.spend, ["b", "m", "p"], 400_000_000);
  for (const upstream of "ab") buffer.add(MONEY.overheadSpend, [upstream, "retry"], 100_000_000);
  const samples = buffer.take();

  const metrics = shown([...samples, ...moneySamples(samples)]);
  expect(metrics.by("upstream", "spend_total")).toEqual({ a: 0.3, b: 0.4 });
  expect(metrics.by("upstream", "spend_per_result")).toEqual({ a: 0.15 });
  expect(metrics.by("upstream", "overhead_spend_ratio")).toEqual({ a: 1 / 3, b: 1 / 4 });
});
