import { describe, expect, test, vi } from "vitest";
import { PROTOCOLS } from "../../../../src/core/protocols/index.ts";
import { UNPREFIXED } from "../../../../src/core/protocols/protocol.ts";
import { packBare } from "../../../../src/core/streams/outbox.ts";
import { Relay } from "../../../../src/core/streams/relay.ts";
import { ByteBudget } from "../../../../src/lib/util/byte-budget.ts";
import { piecesOf } from "../../../../src/lib/util/bytes.ts";
import { APIS, data, streamOf } from "../../../support/provider.ts";
import { decode, encode } from "../../support/streams.ts";

const KIB = 1024;
const usage = { input: 30, output: 900 };
const LONG = 'a "long" word\\ '.repeat(10_000);

/** A relay of `text`, which arrives in chunks, with all that it writes. */
function openRelay({ protocol }, text, setup = {}) {
  const { chunkBytes = 4000, eventBytesMax = 16 * KIB, budgetBytes = 2 ** 30 } = setup;
  const chunks = piecesOf(encode(text), chunkBytes).map((chunk) => chunk.slice());
  const read = async () => ({ done: chunks.length === 0, value: chunks.shift() });
  const writes = [];
  const write = async (bytes, isPartial) => void writes.push({ bytes, isPartial });
  const idSink = { add: vi.fn(), save: vi.fn() };
  const budget = new ByteBudget(budgetBytes);
  const relay = new Relay(
    { read, cancel: async () => {} },
    { pack: packBare, write: setup.write ?? write },
    {
      format: "sse",
      options: {
        bufferBytes: 32 * KIB,
        eventBytesMax,
        degrade: { eventsPerSecond: Infinity, lagMs: 2000, afterMs: 1000 },
      },
      inspector: PROTOCOLS[protocol].createInspector([], UNPREFIXED, idSink),
      share: budget.share("acme"),
    },
  );
  return { relay, chunks, writes, idSink, budget };
}

async function relayed(api, text, setup) {
  const { relay, writes, idSink } = openRelay(api, text, setup);
  await relay.read();
  await relay.drain();
  const ids = [...new Set(idSink.add.mock.calls.flat(2))];
  const sent = decode(...writes.map(({ bytes }) => bytes));
  return { ...relay.report(), sent, writes, ids, saves: idSink.save.mock.lastCall };
}

describe("an event that is too large to keep", () => {
  const padded = (text) => text.replaceAll("data: {", `data: {"padding":${JSON.stringify(LONG)},`);

  test.each(Object.entries(APIS))("%s: passes, and is read as if it were whole", async (_, api) => {
    const text = padded(streamOf(api, { usage }));
    const whole = await relayed(api, text, { eventBytesMax: 2 ** 20 });
    const pieces = await relayed(api, text);
    expect(pieces.sent).toBe(text);
    expect(pieces.measures.bufferPeakBytes).toBeLessThan(64 * KIB);
    expect(pieces.evidence).toMatchObject({ usage, isUsageFinal: true });
    for (const name of ["failure", "eventsIn", "eventsOut", "ids", "saves"])
      expect(pieces[name]).toEqual(whole[name]);
    expect(pieces.evidence.details).toEqual(whole.evidence.details);
  });

  test("passes when the memory is full, though it is under max_event", async () => {
    const text = streamOf(APIS.responses, { words: [LONG], usage });
    const setup = { eventBytesMax: 2 ** 20, budgetBytes: 64 * KIB };
    const { sent, failure, evidence } = await relayed(APIS.responses, text, setup);
    expect([sent === text, failure]).toEqual([true, undefined]);
    expect(evidence).toMatchObject({ usage, isUsageFinal: true });
  });

  test("counts what is kept of it against the memory budget", async () => {
    const signed = { candidates: [{ continuationToken: LONG }] };
    const text = data(signed) + APIS.gemini.closing({ usage });
    const { failure, measures } = await relayed(APIS.gemini, text);
    expect([failure, measures.bufferedBytes]).toEqual([undefined, 0]);
    expect(measures.bufferPeakBytes).toBeGreaterThan(LONG.length);
    const short = await relayed(APIS.gemini, text, { budgetBytes: 64 * KIB });
    expect(short.failure).toBe("overloaded");
  });

  test("gives the ids and the billed uses of an item", async () => {
    const item = { id: "ig_1", type: "image_generation_call", result: LONG };
    const text = data({ type: "response.output_item.done", item });
    const { ids, evidence } = await relayed(APIS.responses, text);
    expect([ids, evidence.details.images]).toEqual([["item:ig_1"], 1]);
  });

  test.each(["\n", "\r\n", "\r"])("marks each write that ends inside it (%j)", async (end) => {
    const { gemini } = APIS;
    const large = gemini.delta("x".repeat(17_000)).replaceAll("\n", end);
    const text = large + gemini.closing({ usage }).replaceAll("\n", end);
    for (let chunkBytes = large.length - 5; chunkBytes <= large.length; chunkBytes++) {
      const { sent, writes, eventsOut } = await relayed(gemini, text, { chunkBytes });
      expect([sent === text, eventsOut]).toEqual([true, 2]);
      const isInside = chunkBytes <= large.length - end.length;
      expect([writes[0].isPartial, writes.at(-1).isPartial]).toEqual([isInside, false]);
    }
  });

  test("needs no ending if it is the last, but must be whole", async () => {
    const text = data(APIS.gemini.answer({ text: LONG, usage })).trimEnd();
    expect(await relayed(APIS.gemini, text)).toMatchObject({ failure: undefined, eventsOut: 1 });
    const cut = await relayed(APIS.gemini, text.slice(0, 100_000));
    expect(cut.failure).toBe("upstream_broken");
    expect(cut.evidence.outputTokensSeen).toBeGreaterThan(20_000);
  });

  test("keeps the operator's account out of its error", async () => {
    const error = { code: "é", message: 'No "}" for org-Abc123.' };
    const text = data({ type: "response.failed", response: { error, instructions: LONG } });
    const { sent } = await relayed(APIS.responses, text);
    expect(sent).toBe(text.replace("org-Abc123", "[redacted]"));
  });

  test("still ends a stream that is not a model's", async () => {
    const { sent, failure } = await relayed({ protocol: "http" }, data(1) + data(LONG));
    expect([sent, failure]).toEqual([data(1), "event_too_large"]);
  });
});

describe("a muted relay", () => {
  test.each(Object.entries(APIS))("%s: reads until the usage is final", async (_, api) => {
    const text = streamOf(api, { usage }) + ": more\n".repeat(100);
    const { relay, chunks, writes } = openRelay(api, text, { chunkBytes: 1 });
    relay.mute();
    await relay.read();
    expect(relay.observedUsage()).toMatchObject({ usage, isUsageFinal: true });
    expect(writes).toEqual([]);
    expect(chunks.length).toBeGreaterThanOrEqual(700);
  });

  test("frees what a stalled client left in its buffer, and reads on", async () => {
    const text = streamOf(APIS.chat, { words: Array(2000).fill("word"), usage });
    const write = () => new Promise(() => {});
    const { relay, chunks, budget } = openRelay(APIS.chat, text, { write });
    const reading = relay.read();
    await vi.waitFor(() => expect(budget.bytes).toBeGreaterThanOrEqual(32 * KIB));
    expect(budget.bytes).toBeLessThan(40 * KIB);
    expect(chunks.length).toBeGreaterThan(0);

    relay.mute();
    expect(budget.bytes).toBeLessThan(KIB);
    await reading;
    expect(relay.observedUsage()).toMatchObject({ usage, isUsageFinal: true });
  });
});
