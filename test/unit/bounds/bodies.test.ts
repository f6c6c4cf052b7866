import { afterEach, beforeEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { streamBudget } from "../../../src/core/streams/budget.ts";
import { readWithin } from "../../../src/gateway/request/body.ts";
import { withBodyDrained } from "../../../src/gateway/request/drain.ts";
import { memoryBudget } from "../../../src/lib/util/byte-budget.ts";
import { KIB, MIB } from "../../../src/lib/util/units.ts";
import "../support/with-resolvers.ts";

const PIECE = new Uint8Array(64 * KIB);

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

/** A body that makes its bytes only as they are read, and then ends or falls silent. */
function offer(bytes, { ends = true } = {}) {
  const source = { takenBytes: 0, hasEnded: false };
  function pull(controller) {
    const piece = PIECE.subarray(0, bytes - source.takenBytes);
    source.takenBytes += piece.length;
    if (piece.length > 0) controller.enqueue(piece);
    else if ((source.hasEnded = ends)) controller.close();
  }
  return Object.assign(source, { body: new ReadableStream({ pull }, { highWaterMark: 0 }) });
}

function shareOf(tenant) {
  const share = memoryBudget.share(tenant);
  onTestFinished(() => share.release());
  return share;
}

const read = ({ body }, bytesMax, tenant = "a") => readWithin(body, bytesMax, shareOf(tenant));

describe("a body that is read", () => {
  test("may have the size of its limit, and not a byte more", async () => {
    expect(await read(offer(MIB), MIB)).toHaveLength(MIB);
    expect(await read(offer(MIB + 1), MIB)).toMatchObject({ status: 413 });
  });

  test("of ten times its limit is left after one piece too many", async () => {
    const source = offer(10 * MIB);
    expect(await read(source, MIB)).toMatchObject({ status: 413 });
    expect(source.takenBytes).toBe(MIB + PIECE.length);
  });

  test("has 60 s to arrive", async () => {
    const ended = vi.fn();
    void read(offer(1, { ends: false }), MIB).then(ended);
    await vi.advanceTimersByTimeAsync(59_999);
    expect(ended).not.toHaveBeenCalled();
    await vi.advanceTimersByTimeAsync(1);
    expect(ended).toHaveBeenCalledWith(expect.objectContaining({ status: 408 }));
  });

  test("of 32 MiB fits beside its tenant's streams, and leaves them room to grow", async () => {
    const stream = shareOf("a");
    stream.resize(2 * MIB, Date.now());
    expect(await read(offer(32 * MIB), 32 * MIB)).toHaveLength(32 * MIB);
    expect(await read(offer(MIB), MIB)).toMatchObject({ code: "overloaded" });
    expect(stream.resize(3 * MIB, Date.now())).toBe(true);
  });

  test("may have 8 KiB when its tenant's half is spent, and not a byte more", async () => {
    shareOf("a").resize(36 * MIB, Date.now());
    expect(await read(offer(8 * KIB), MIB)).toHaveLength(8 * KIB);
    expect(await read(offer(8 * KIB + 1), MIB)).toMatchObject({ code: "overloaded" });
  });
});

describe("an isolate's memory", () => {
  const takes = (tenant, bytes) => shareOf(tenant).resize(bytes, 0);

  test("gives one tenant 36 MiB, and all of them 72", () => {
    expect([takes("a", 36 * MIB + 1), takes("a", 36 * MIB), takes("b", 35 * MIB)]).toEqual([
      false,
      true,
      true,
    ]);
    expect([takes("c", 5 * MIB), takes("b", MIB)]).toEqual([false, true]);
  });

  test("leaves a third tenant 4 MiB, and a fourth 2", () => {
    for (const hog of "ab") takes(hog, 36 * MIB);
    expect([takes("c", 4 * MIB + 1), takes("c", 4 * MIB)]).toEqual([false, true]);
    expect([takes("d", 2 * MIB + 1), takes("d", 2 * MIB)]).toEqual([false, true]);
  });

  test("has 8 MiB more for tenants that hold up to 1 MiB", () => {
    for (const hog of "ab") takes(hog, 36 * MIB);
    expect(Array.from("cdefghi", (tenant) => takes(tenant, MIB))).not.toContain(false);
    expect([takes("c", 9 * KIB), takes("j", MIB)]).toEqual([false, true]);
    expect([takes("k", 9 * KIB), takes("k", 8 * KIB)]).toEqual([false, true]);
  });

  test("forgets the relays of an object that restarts, and not its tenant's bodies", () => {
    streamBudget.share("a").resize(MIB, 0);
    takes("a", 2 * MIB);
    streamBudget.reset("a");
    expect(memoryBudget.bytes).toBe(2 * MIB);
  });
});

describe("the body of a refused request", () => {
  const drain = ({ body }, headers = {}) =>
    withBodyDrained({ body, headers: new Headers(headers) }, new Response(null));

  test.each([
    [4 * MIB, 4 * MIB],
    [4 * MIB + 1, 0],
  ])("that declares %i bytes has %i discarded", async (bytes, takenBytes) => {
    const source = offer(bytes);
    await drain(source, { "content-length": bytes });
    expect(source.takenBytes).toBe(takenBytes);
  });

  test("that is chunked is discarded to its end at 4 MiB, and left at ten times that", async () => {
    const sources = [offer(4 * MIB), offer(40 * MIB)];
    await Promise.all(sources.map((source) => drain(source)));
    expect(sources).toMatchObject([{ hasEnded: true }, { takenBytes: 4 * MIB + PIECE.length }]);
  });

  test.each([
    ["has come", true, 0],
    ["never ends", false, 1000],
  ])(
    "that is small and %s holds the answer's end no longer than it must",
    async (_, ends, waitMs) => {
      const { body } = offer(10, { ends });
      const init = { method: "POST", body, duplex: "half", headers: { "content-length": 10 } };
      const request = new Request("http://gateway/", init);
      const startedAtMs = Date.now();
      const ended = withBodyDrained(request, new Response(null)).then(() => Date.now());
      await vi.advanceTimersByTimeAsync(2000);
      expect([request.bodyUsed, (await ended) - startedAtMs]).toEqual([true, waitMs]);
    },
  );

  test("is awaited for one second", async () => {
    const ended = vi.fn();
    void drain(offer(1, { ends: false })).then(ended);
    await vi.advanceTimersByTimeAsync(999);
    expect(ended).not.toHaveBeenCalled();
    await vi.advanceTimersByTimeAsync(1);
    expect(ended).toHaveBeenCalled();
  });
});
