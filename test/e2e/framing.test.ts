import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { NDJSON, ndjson, SSE, sse, withoutPings } from "../support/events.ts";
import { useRig } from "../support/rig.ts";
import { eventually } from "../support/wire.ts";

const rig = useRig(() => ({
  plans: { test: { limits: { streams: { streams: 5 } } } },
  routes: [
    { name: "quiet", path: "/quiet", upstream: "mock", stream: { heartbeat: "1min" } },
    { name: "beating", path: "/beating", upstream: "mock", stream: { heartbeat: "100ms" } },
  ],
}));

/** The bytes that the client gets. The pauses only keep the writes from merging on the way. */
async function relayed(chunks, type = SSE) {
  const caller = await rig.caller();
  const { client, response } = await caller.stream("/quiet", { type });
  for (const chunk of chunks) {
    response.write(chunk);
    await sleep(5);
  }
  response.end();
  return (await client.finished()).bytes;
}

const byteByByte = (text) => [...Buffer.from(text)].map((byte) => Buffer.of(byte));

async function twoMoreHeartbeats(client, heartbeat = ": ping") {
  const before = client.text().length;
  await eventually(() => client.text().slice(before).split(heartbeat).length - 1).toBeGreaterThan(
    1,
  );
}

describe("server-sent events pass byte for byte", () => {
  test.each([
    ["CRLF cut between its two bytes", ["data: red\r", "\ndata: blue\r\n\r", "\n"]],
    ["mixed line ends", ["data: a\r\rdata: b\n\r\ndata: c\r\n\n"]],
    [
      "a character cut in two",
      [Buffer.from("data: \xf0\x9f", "latin1"), Buffer.from("\x8c\xb5\n\n", "latin1")],
    ],
    ["one byte per write", byteByByte("id: 1\r\ndata: 🌵\r\n\r\n")],
    ["bytes that are not UTF-8", [Buffer.from("data: \xff\xfe\x00\n\n", "latin1")]],
    [
      "empty data, comments, retry and data that is not JSON",
      [
        "id: s1\ndata: \n\n: busy\n\nretry: 900\n\ndata: plain words\n\ndata: null\n\ndata: [DONE]\n\n",
      ],
    ],
    [
      "JSON that parsing would alter",
      ['data:{ "n": 12345678901234567890, "n": 1.0, "s": "\\u00e9" }\n\n'],
    ],
    ["unknown fields and spare blank lines", ["\n\nodd\nData: x\ndata\n\n\n"]],
    ["progress whose data is not JSON", ["event: job.progress\ndata: {1\n\n".repeat(3)]],
    ["an event larger than the buffer", [sse("log", "z".repeat(1_000_000)), sse("log", "small")]],
  ])("with %s", async (_kind, chunks) => {
    const sent = Buffer.concat(chunks.map((chunk) => Buffer.from(chunk)));
    expect((await relayed(chunks)).toString("latin1")).toBe(sent.toString("latin1"));
  });

  test("but for a leading byte order mark", async () => {
    const bytes = await relayed(byteByByte("\uFEFFdata: \uFEFF\n\n"));
    expect(bytes).toEqual(Buffer.from("data: \uFEFF\n\n"));
  });

  test("and an event that ends in CR does not wait for another byte", async () => {
    const caller = await rig.caller();
    const { client, response } = await caller.stream("/quiet");
    response.write("data: green\r\r");
    await eventually(client.text).toBe("data: green\r\r");
  });
});

describe("NDJSON passes byte for byte", () => {
  test.each([
    ["one byte per write", byteByByte('{"a":"🌵"}\r\n{"b":2}\n')],
    ["blank lines and lines that are not JSON", ['\n{ "n": 1.0 }\n\nplain words\nnull\n']],
    ["a last line without a line feed", ['{"a":1}\n', '{"b":2}']],
  ])("with %s", async (_kind, chunks) => {
    expect(await relayed(chunks, NDJSON)).toEqual(
      Buffer.concat(chunks.map((chunk) => Buffer.from(chunk))),
    );
  });
});

describe("a stream's headers", () => {
  test("lose the length, gain no-transform and keep the rest", async () => {
    const caller = await rig.caller();
    const { client, response } = await caller.call("/quiet");
    const body = [1, 2, 3].map((percent) => sse("job.progress", { jobId: "a", percent })).join("");
    const kept = { "content-type": "Text/Event-Stream; charset=utf-8", "x-custom": "1" };
    response
      .writeHead(201, { ...kept, "content-length": body.length, "cache-control": "private" })
      .end(body);
    const answer = await client.finished();
    expect(answer).toMatchObject({ status: 201, headers: kept, complete: true });
    expect(answer.headers).not.toHaveProperty("content-length");
    expect(answer.headers["cache-control"].split(/,\s*/)).toEqual(
      expect.arrayContaining(["private", "no-transform"]),
    );
  });

  test("decide what is a stream: events under another type are left alone", async () => {
    const body = sse("job.progress", { jobId: "a", percent: 1 }).repeat(5) + "data: unfinished";
    expect(String(await relayed([body], "text/plain"))).toBe(body);
  });
});

describe("heartbeats", () => {
  test.each(["GET", "POST"])(
    "fill a silence after %s, as comments with no blank line",
    async (method) => {
      const caller = await rig.caller();
      const { client, response } = await caller.stream("/beating", { method });
      response.write("id: 1\ndata: {}\n\n");
      await eventually(client.text).toContain("id: 1");
      await twoMoreHeartbeats(client);
      response.end("data: result\n\n");
      expect((await client.finished()).text).toMatch(
        /^(: ping\n)*id: 1\ndata: \{\}\n\n(: ping\n){2,}data: result\n\n(: ping\n)*$/,
      );
    },
  );

  test("go on while an event is unfinished, and never inside it", async () => {
    const caller = await rig.caller();
    const { client, response } = await caller.stream("/beating");
    for (const part of ["event: part\n", 'data: {"k":"ab']) {
      response.write(part);
      await twoMoreHeartbeats(client);
    }
    response.end('cd"}\n\n');
    const { text } = await client.finished();
    expect(text).toContain(sse("part", { k: "abcd" }));
    expect(withoutPings(text)).toBe(sse("part", { k: "abcd" }));
  });

  test("between the CR and the LF that end an event add no blank line", async () => {
    const caller = await rig.caller();
    const { client, response } = await caller.stream("/beating");
    response.write("id: 1\r\ndata: a\r\n\r");
    await eventually(client.text).toContain("data: a");
    await twoMoreHeartbeats(client);
    response.end("\ndata: b\r\n\r\n");
    const lines = (await client.finished()).text.split(/\r\n|\r|\n/);
    expect(lines.filter((line) => line !== ": ping")).toEqual([
      "id: 1",
      "data: a",
      "",
      "data: b",
      "",
      "",
    ]);
  });

  test("are spaces before the next line of NDJSON", async () => {
    const caller = await rig.caller();
    const { client, response } = await caller.stream("/beating", { type: NDJSON });
    response.write(`${ndjson({ n: 1 })}{"n":`);
    await eventually(client.text).toContain(ndjson({ n: 1 }));
    await twoMoreHeartbeats(client, " ");
    response.end("2}\n");
    expect((await client.finished()).text).toMatch(/^ *\{"n":1\}\n {2,}\{"n":2\}\n *$/);
  });
});
