import { describe, expect, test } from "vitest";
import { KEYS_PER_STREAM_MAX } from "../../../../src/core/streams/conflator.ts";
import { degrade, UNDEGRADED } from "../../../../src/core/streams/degradation.ts";
import { openPipeline } from "../../support/streams.ts";

const THRESHOLDS = { eventsPerSecond: 100, lagMs: 2000, afterMs: 1000 };
const IDLE = { durationMs: 250, eventsPerSecond: 0, arrivalLagMs: 0, waitMs: 0, bufferUse: 0 };

describe("the level", () => {
  /** The level after each sample, as digits. */
  function levels(level, samples) {
    let state = { ...UNDEGRADED, level };
    const next = (sample) => (state = degrade(state, { ...IDLE, ...sample }, THRESHOLDS)).level;
    return samples.map(next).join("");
  }
  const times = (count, sample) => Array(count).fill(sample);

  describe.each([
    ["eventsPerSecond", 100],
    ["arrivalLagMs", 2000],
    ["bufferUse", 0.4],
  ])("by %s", (signal, threshold) => {
    const at = (load, count) => times(count, { [signal]: load * threshold });

    test.each([
      ["stays below the threshold", 0, at(0.99, 9), "000000000"],
      ["rises once, after a while, short of twice the threshold", 0, at(1.99, 9), "000111111"],
      ["rises a step at a time at twice the threshold", 0, at(2, 9), "000111122"],
      ["stays if the load is interrupted", 0, [...at(2, 3), IDLE, ...at(2, 3)], "0000000"],
      ["stays at 2 at the threshold", 2, at(1, 13), "2".repeat(13)],
      ["falls to 1 below it", 2, at(0.5, 30), "2".repeat(11) + "1".repeat(19)],
      ["falls to 0 below half of it", 1, at(0.49, 12), `${"1".repeat(11)}0`],
      ["stays if the calm is interrupted", 1, [...at(0, 11), ...at(1, 1), IDLE], "1".repeat(13)],
    ])("%s", (_, level, samples, expected) => {
      expect(levels(level, samples)).toBe(expected);
    });
  });

  test("rises when an event has waited for the client for `after` beyond `lag`", () => {
    expect(levels(0, [{ durationMs: 2999, waitMs: 2999 }])).toBe("0");
    expect(levels(0, [{ durationMs: 3000, waitMs: 3000 }])).toBe("1");
  });

  test("does not rise for bursts that lie further apart than `after`", () => {
    expect(levels(0, times(5, { durationMs: 1001, eventsPerSecond: 9000 }))).toBe("00000");
  });
});

const update = (uri, version) => ({ type: "resource.updated", uri, version });
const progress = (percent, jobId = "a") => ({ type: "job.progress", jobId, percent });
const LOG = { type: "log" };
const OVERLOADED = { type: "system.overloaded", poll_after_ms: 5000 };
const RECOVERED = { type: "system.recovered" };

/** A pipeline on a fake clock. `take` gives what it has sent since the last time, less the logs. */
function openStream({ format = "sse", ...options } = {}) {
  const { pipeline, push, sent } = openPipeline({ format, degrade: THRESHOLDS, ...options });
  const write = (json) => (format === "sse" ? `data: ${json}\n\n` : `${json}\n`);
  let nowMs = 0;
  let takenChars = 0;
  const stream = {
    pipeline,
    level: () => pipeline.report().degradation,
    send: (...events) => push(events.map((it) => write(JSON.stringify(it))).join(""), nowMs),
    sendText: (text) => push(text, nowMs),
    finish: () => pipeline.finish(nowMs),
    wait(durationMs) {
      const untilMs = nowMs + durationMs;
      while (pipeline.nextDueMs <= untilMs) pipeline.tick((nowMs = pipeline.nextDueMs));
      nowMs = untilMs;
    },
    run(perSecond, durationMs, event = () => LOG) {
      for (let n = 0; n < (durationMs * perSecond) / 1000; n++) {
        stream.send(event(n, nowMs));
        stream.wait(1000 / perSecond);
      }
    },
    take() {
      const text = sent().slice(takenChars);
      takenChars += text.length;
      const events = (text.match(/\{.*\}/g) ?? []).map((json) => JSON.parse(json));
      return events.filter(({ type }) => type !== LOG.type);
    },
  };
  return stream;
}

function openOverloaded(options) {
  const stream = openStream(options);
  stream.run(250, 2500);
  expect(stream.level()).toBe(2);
  return stream;
}

describe("a stream", () => {
  test("is not degraded by progress that conflation absorbs, and needs no timer", () => {
    const stream = openStream();
    stream.run(2000, 5000, (n) => progress(n / 100));
    stream.wait(500);
    expect(stream.take()).toHaveLength(21);
    expect([stream.level(), stream.pipeline.nextDueMs]).toEqual([0, undefined]);
  });

  test("is not degraded by one burst", () => {
    const stream = openStream();
    stream.send(...Array(5000).fill(LOG));
    stream.run(10, 3000);
    expect(stream.level()).toBe(0);
  });

  test.each([
    [1999, 0],
    [2000, 1],
    [4000, 2],
  ])("whose progress arrives %i ms old reaches level %i", (ageMs, level) => {
    const stream = openStream({ rules: [{ event: "tick", time: "/at" }] });
    stream.wait(1e12);
    stream.run(10, 5000, (_, nowMs) => ({ type: "tick", at: nowMs - ageMs }));
    expect(stream.level()).toBe(level);
  });

  test.each([
    [10, 0],
    [1000, 1],
  ])("whose buffer is full for %i ms at a time reaches level %i", (durationMs, level) => {
    const { pipeline } = openPipeline();
    for (let nowMs = 0; nowMs < 20_000; nowMs += 5 * durationMs) {
      pipeline.noteBacklog({ bytes: 8 * 1024 * 1024, sinceMs: nowMs }, nowMs);
      pipeline.noteBacklog({ bytes: 0, sinceMs: undefined }, nowMs + durationMs);
      pipeline.tick(nowMs + 4 * durationMs);
    }
    expect(pipeline.report().degradation).toBe(level);
  });

  test("of lossless events alone gains no notice", () => {
    const stream = openOverloaded();
    stream.wait(10_000);
    expect(stream.take()).toEqual([]);
  });
});

describe("at level 1", () => {
  function openSlowed(options) {
    const stream = openStream(options);
    stream.run(125, 1500);
    stream.send(progress(0));
    expect([stream.level(), stream.take()]).toEqual([1, [progress(0)]]);
    return stream;
  }

  test.each([
    [{}, 2500, 10],
    [{ intervalMs: 4000, stepPercent: 20 }, 4000, 20],
  ])("progress on a route with %o goes every %i ms or %i points", (route, intervalMs, step) => {
    const stream = openSlowed(route);
    stream.send(progress(step - 1), progress(step), progress(step + 1));
    stream.run(125, intervalMs - 20);
    expect(stream.take()).toEqual([progress(step)]);
    stream.run(125, 20);
    expect(stream.take()).toEqual([progress(step + 1)]);
  });

  test("low-priority events all pass, whatever their size", () => {
    const stream = openSlowed();
    const updates = [update("x", 1), update("x", "v".repeat(2000)), update("x", 3)];
    stream.send(...updates);
    expect(stream.take()).toEqual(updates);
  });
});

describe("at level 2", () => {
  test.each(["sse", "ndjson"])("%s holds the latest per key, and recovers in silence", (format) => {
    const stream = openOverloaded({ format });
    const byId = (version) => ({ type: "resource.updated", resourceId: 7, version });
    stream.send(progress(1), update("x", 1), byId(1), progress(90), update("x", 2), byId(2));
    // The first calm sample may begin a quarter of `after` before the flood ends.
    stream.wait(2749);
    expect(stream.take()).toEqual([OVERLOADED]);
    stream.wait(2000);
    expect(stream.take()).toEqual([progress(90), update("x", 2), byId(2), RECOVERED]);
    stream.wait(3000);
    expect(stream.pipeline.nextDueMs).toBeUndefined();
  });

  test.each([
    ["updates", (n) => update(n % 5, n)],
    ["progress", (n) => progress(0, n % 250)],
  ])("a stream stays there for as long as its flood of %s lasts", (_, event) => {
    const stream = openStream();
    stream.run(250, 30_000, event);
    const events = stream.take();
    expect(events.filter(({ type }) => type.startsWith("system."))).toEqual([OVERLOADED]);
    expect(events.at(-1)).toEqual(OVERLOADED);
  });

  test("a result passes behind its own progress, and so does an update without a resource", () => {
    const stream = openOverloaded();
    const end = { type: "job.failed", jobId: "a" };
    stream.send(progress(1), progress(2), progress(3, "b"), end, update());
    expect(stream.take()).toEqual([OVERLOADED, progress(2), end, update()]);
  });

  test("the stream's end sends what is held and a last line without a line feed, then nothing", () => {
    const stream = openOverloaded({ format: "ndjson" });
    stream.send(update("x", 1), update("x", 2));
    stream.sendText(JSON.stringify(progress(5)));
    stream.finish();
    stream.pipeline.tick(60_000);
    expect(stream.take()).toEqual([OVERLOADED, update("x", 2), progress(5)]);
    expect(stream.pipeline.nextDueMs).toBeUndefined();
  });

  test("MCP holds an update for each subscription until a response, and gets no notice", () => {
    const stream = openOverloaded({ protocol: "mcp" });
    const updated = (subscription) => ({
      method: "notifications/resources/updated",
      params: { uri: "x", _meta: { "io.modelcontextprotocol/subscriptionId": subscription } },
    });
    const result = { jsonrpc: "2.0", id: 1, result: {} };
    stream.send(updated(1), updated(2), updated(1));
    expect(stream.take()).toEqual([]);
    stream.send(result);
    expect(stream.take()).toEqual([updated(2), updated(1), result]);
  });

  test.each([
    ["keys", {}, KEYS_PER_STREAM_MAX],
    ["bytes", { bufferBytes: 10 * `data: ${JSON.stringify(update(1000))}\n\n`.length }, 10],
  ])("held %s are bounded, and no resource is lost", (_, options, heldMax) => {
    const stream = openOverloaded(options);
    stream.send(...Array.from({ length: 2000 }, (_unused, n) => update(1000 + n)));
    const early = stream.take().slice(1);
    stream.finish();
    const held = stream.take();
    expect(held).toHaveLength(heldMax);
    expect(new Set([...early, ...held].map(({ uri }) => uri)).size).toBe(2000);
  });
});
