import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { KEYS_PER_STREAM_MAX } from "../../../../src/core/streams/conflator.ts";
import { KEY_CHARS_MAX } from "../../../../src/core/streams/rules.ts";
import { encode, INTERVAL_MS, openPipeline } from "../../support/streams.ts";

const MESSAGES = {
  http: {
    progress: (jobId, percent) => ({ type: "job.progress", jobId, percent }),
    end: (jobId) => ({ type: "job.completed", jobId }),
    update: (uri) => ({ type: "resource.updated", uri }),
    log: (jobId) => ({ type: "job.log", jobId, text: "é😀" }),
  },
  mcp: {
    progress: (progressToken, progress) => ({
      jsonrpc: "2.0",
      method: "notifications/progress",
      params: { progressToken, progress, total: 100 },
    }),
    end: () => ({ jsonrpc: "2.0", id: 1, result: {} }),
    update: (uri) => ({
      jsonrpc: "2.0",
      method: "notifications/resources/updated",
      params: { uri },
    }),
    log: () => ({ jsonrpc: "2.0", method: "notifications/message", params: { data: "é😀" } }),
  },
};

const lineEnd = fc.constantFrom("\n", "\r\n", "\r");
const scripts = fc.array(
  fc.record({
    kind: fc.constantFrom(
      "progress",
      "progress",
      "progress",
      "progress",
      "update",
      "update",
      "log",
      "end",
    ),
    key: fc.constantFrom("a", "1", 1),
    percent: fc.nat(7),
    isIdFirst: fc.boolean(),
    // A CR and then an LF would be one line end, and no blank line.
    ends: fc.tuple(lineEnd, lineEnd, lineEnd).filter(([, a, b]) => a !== "\r" || b !== "\n"),
    gapMs: fc.oneof(fc.nat(20), fc.nat(400)),
    cutFromEnd: fc.oneof(fc.nat(3), fc.nat(60)),
  }),
  { maxLength: 40, size: "max" },
);

describe.each(["http", "mcp"])("any %s stream, cut and timed in any way,", (protocol) => {
  /** Every event carries its place in the input, as `index` and as its id. */
  function relay(script, options) {
    const { pipeline, events } = openPipeline({ protocol, ...options });
    const sentAtMs = [];
    let nowMs = 0;
    const stamp = () => events().forEach((_, place) => (sentAtMs[place] ??= nowMs));
    const passTime = (untilMs) => {
      for (let ticks = 0; ticks < 100 && pipeline.nextDueMs <= untilMs; ticks++) {
        pipeline.tick((nowMs = pipeline.nextDueMs));
        stamp();
      }
      nowMs = untilMs;
    };

    const input = script.map((step, index) => {
      const { kind, key, percent, isIdFirst, ends, gapMs, cutFromEnd } = step;
      const data = JSON.stringify({ index, ...MESSAGES[protocol][kind](key, percent) });
      const lines = [`data:  ${data} `, `id: ${index}`];
      if (isIdFirst) lines.reverse();
      const text = lines[0] + ends[0] + lines[1] + ends[1] + ends[2];
      const bytes = encode(text);
      passTime(nowMs + gapMs);
      pipeline.push(bytes.slice(0, -cutFromEnd), nowMs);
      pipeline.push(bytes.slice(-cutFromEnd), nowMs);
      stamp();
      return { kind, key, index, text, atMs: nowMs };
    });
    passTime(nowMs + 10 * INTERVAL_MS);
    expect(pipeline.nextDueMs).toBeUndefined();
    expect(pipeline.bufferedBytes).toBe(0);

    const all = events().map(({ name, data, id, text }, place) => ({
      ...input[JSON.parse(data).index],
      name,
      id,
      text,
      atMs: sentAtMs[place],
    }));
    const output = all.filter(({ kind }) => kind !== undefined);
    return { input, output, all, level: pipeline.report().degradation };
  }

  const buffers = fc.constantFrom(200, 100_000);
  const calm = fc.record({ bufferBytes: buffers });
  const pressed = fc.record({
    bufferBytes: buffers,
    degrade: fc.record({
      eventsPerSecond: fc.constantFrom(1, 3, 10),
      lagMs: fc.constant(2000),
      afterMs: fc.constantFrom(20, 100, 400),
    }),
  });
  const always = (check, options = fc.oneof(calm, pressed)) =>
    fc.assert(fc.property(scripts, options, (...run) => void check(relay(...run))));
  const progressOf = (events, key) =>
    events.filter((event) => event.kind === "progress" && event.key === key);
  const ascending = (numbers) => [...new Set(numbers)].toSorted((a, b) => a - b);

  test("keeps every other event's bytes, order and time, at every level", () => {
    const levels = new Set();
    always(({ input, output, level }) => {
      const replaceable = level === 2 ? ["progress", "update"] : ["progress"];
      const lossless = (events) => events.filter(({ kind }) => !replaceable.includes(kind));
      expect(lossless(output)).toMatchObject(lossless(input));
      levels.add(level);
    });
    expect(levels).toEqual(new Set([0, 1, 2]));
  });

  test("sends each key's progress and updates in order, and ends on the latest", () => {
    always(({ input, output }) => {
      for (const { kind, key } of input) {
        const indexes = (events) =>
          events.filter((it) => it.kind === kind && it.key === key).map(({ index }) => index);
        expect(indexes(output)).toEqual(ascending(indexes(output)));
        expect(indexes(output).at(-1)).toBe(indexes(input).at(-1));
      }
    }, pressed);
  });

  test("adds no event but, for http, notices in pairs", () => {
    always(({ all, level }) => {
      const added = all.filter(({ kind }) => kind === undefined).map(({ name }) => `${name};`);
      const hasNotices = protocol === "http" && level === 2;
      expect(added.join("")).toMatch(
        hasNotices ? /^(system.overloaded;system.recovered;)*$/ : /^$/,
      );
    }, pressed);
  });

  test("sends the latest value before its ending, and none after", () => {
    always(({ input, output }) => {
      for (const ending of input.filter(({ kind }) => kind === "end")) {
        const place = output.findIndex(({ index }) => index === ending.index);
        for (const key of protocol === "mcp" ? ["a", "1", 1] : [ending.key]) {
          expect(progressOf(output.slice(0, place), key).at(-1)?.index).toBe(
            progressOf(input.slice(0, ending.index), key).at(-1)?.index,
          );
        }
      }
    });
  });

  test("sends each key's progress in order, and it or a newer one within the interval, if not degraded", () => {
    always(({ input, output }) => {
      for (const { key, index, atMs } of input.filter(({ kind }) => kind === "progress")) {
        const sent = progressOf(output, key);
        expect(sent.map((it) => it.index)).toEqual(ascending(sent.map((it) => it.index)));
        expect(sent.find((it) => it.index >= index).atMs).toBeLessThanOrEqual(atMs + INTERVAL_MS);
      }
    }, calm);
  });

  test("never moves the id back, and drops it only from an event that was overtaken", () => {
    always(({ output }) => {
      let newest = -1;
      for (const { index, id } of output) {
        expect(id).toBe(index > newest ? String(index) : undefined);
        newest = Math.max(newest, index);
      }
    });
  });
});

const sse = (data) => `data: ${JSON.stringify(data)}\n\n`;
const progress = (percent, more = {}) => sse({ ...MESSAGES.http.progress("a", percent), ...more });

describe("progress", () => {
  const percents = ({ events }) => events().map(({ data }) => JSON.parse(data).percent);

  test("10,000 events in two seconds become about twenty, ending on the last", () => {
    const stream = openPipeline();
    for (let done = 1; done <= 10_000; done++) stream.push(progress(done / 100), done / 5);
    stream.pipeline.finish(2000);
    expect(stream.pipeline.report()).toMatchObject({ eventsIn: 10_000, eventsOut: 21 });
    expect(percents(stream).at(-1)).toBe(100);
  });

  test.each([
    ["is held just short of the interval", progress(11), INTERVAL_MS - 1, [10]],
    ["goes at the interval", progress(11), INTERVAL_MS, [10, 11]],
    ["is held just short of the step", progress(14.9), 0, [10]],
    ["goes at the step", progress(15), 0, [10, 15]],
    ["goes when its stage changes", progress(11, { stage: "link" }), 0, [10, 11]],
    ["goes when it sets a new retry", `retry: 9\n${progress(11)}`, 0, [10, 11]],
    ["goes when the clock has stepped back", progress(11), -1, [10, 11]],
    ["goes when it is another key's first", progress(11, { jobId: "b" }), 0, [10, 11]],
  ])("%s", (_, next, nowMs, expected) => {
    const stream = openPipeline();
    stream.push(progress(10));
    stream.push(next, nowMs);
    expect(percents(stream)).toEqual(expected);
  });

  test("of MCP without a total has no step", () => {
    const { push, events } = openPipeline({ protocol: "mcp" });
    for (const done of [1, 50, 900]) {
      push(sse({ method: "notifications/progress", params: { progressToken: 1, progress: done } }));
    }
    expect(events()).toHaveLength(1);
  });

  test("follows a route's own rule, in NDJSON too", () => {
    const rules = [{ event: "tick", key: "/id", value: "/done", total: "/of", ends: ["built"] }];
    const { push, sent } = openPipeline({ format: "ndjson", rules });
    const tick = (done) => `{"type":"tick","id":7,"done":${done},"of":1000}\n`;
    const built = '{"type":"built","id":7}\n';
    push([0, 49, 50, 51, 52].map(tick).join("") + built);
    expect(sent()).toBe([0, 50, 52].map(tick).join("") + built);
  });

  test("that falls due inside a split CRLF leaves every event readable", () => {
    const { pipeline, push, events } = openPipeline();
    push(`${progress(1)}${progress(2)}data: "log"\r\n\r`);
    pipeline.tick(INTERVAL_MS);
    push('\ndata: "next"\r\n\r\n');
    const received = events().map(({ data }) => JSON.parse(data));
    expect(received).toMatchObject([{ percent: 1 }, "log", { percent: 2 }, "next"]);
  });

  test("of max_progress is sent, and of a byte more is dropped and counted", () => {
    const stream = openPipeline({ progressBytesMax: progress(9).length });
    stream.push(progress(9) + progress(99));
    stream.pipeline.finish(0);
    expect(percents(stream)).toEqual([9]);
    expect(stream.pipeline.report().oversized).toBe(1);
  });

  test("is held up to the buffer, and sent beyond it", () => {
    const stream = openPipeline({ bufferBytes: 2 * progress(1).length });
    for (const jobId of ["a", "b", "c"])
      stream.push(progress(1, { jobId }) + progress(2, { jobId }));
    expect(percents(stream)).toEqual([1, 1, 1, 2]);
    expect(stream.pipeline.bufferedBytes).toBe(2 * progress(1).length);
  });

  test("of the oldest key is sent early, not lost, when a stream has too many keys", () => {
    const stream = openPipeline();
    stream.push(progress(1) + progress(2));
    for (let jobId = 1; jobId < KEYS_PER_STREAM_MAX; jobId++) stream.push(progress(0, { jobId }));
    expect(percents(stream)).not.toContain(2);
    stream.push(progress(3, { jobId: "one more" }));
    expect(percents(stream).slice(-2)).toEqual([2, 3]);
  });

  test.each([
    ["the longest key is conflated", "k".repeat(KEY_CHARS_MAX - '""'.length), [1]],
    ["a longer key is lossless", "k".repeat(KEY_CHARS_MAX - '"'.length), [1, 2]],
    ["no key is lossless", undefined, [1, 2]],
  ])("with %s", (_, jobId, expected) => {
    const stream = openPipeline();
    stream.push(progress(1, { jobId }) + progress(2, { jobId }));
    expect(percents(stream)).toEqual(expected);
  });
});
