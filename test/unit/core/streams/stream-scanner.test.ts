import { expect, test } from "vitest";
import { PROTOCOLS } from "../../../../src/core/protocols/index.ts";
import { UNPREFIXED } from "../../../../src/core/protocols/protocol.ts";
import { StreamScanner } from "../../../../src/core/streams/stream-scanner.ts";
import { toBytes } from "../../../../src/lib/util/bytes.ts";
import { APIS, streamOf } from "../../../support/provider.ts";

const usage = { input: 30, output: 900 };

function scannerFor({ protocol }, setup) {
  const inspector = PROTOCOLS[protocol].createInspector([], UNPREFIXED);
  const defaults = { format: "sse", inspector, eventBytesMax: 1e6, mayKeep: () => true };
  return new StreamScanner({ ...defaults, ...setup });
}

test.each(Object.entries(APIS))("%s: the usage is final only once it has come", (_, api) => {
  const scanner = scannerFor(api);
  for (const byte of toBytes(streamOf(api, { usage }))) {
    scanner.push(Uint8Array.of(byte));
    if (scanner.hasFinalUsage()) break;
  }
  expect(scanner.observedUsage()).toMatchObject({ usage, isUsageFinal: true });
});

test("a last event counts without its ending, once the stream has ended", () => {
  const scanner = scannerFor(APIS.responses);
  scanner.push(toBytes(APIS.responses.closing({ usage }).trimEnd()));
  expect(scanner.hasFinalUsage()).toBe(false);
  scanner.end();
  expect(scanner.hasFinalUsage()).toBe(true);
});

test.each([
  ["is above max_event", { eventBytesMax: 20_000 }],
  ["finds no memory", { mayKeep: (bytes) => bytes <= 20_000 }],
])("an event that %s is skipped, and the usage behind it counts", (_, setup) => {
  const scanner = scannerFor(APIS.chat, setup);
  const bytes = toBytes(streamOf(APIS.chat, { words: ["word ".repeat(20_000)], usage }));
  for (let at = 0; at < bytes.length; at += 4096) scanner.push(bytes.subarray(at, at + 4096));
  expect(scanner.observedUsage()).toMatchObject({ usage, isUsageFinal: true, outputTokensSeen: 0 });
});
