import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { expect, test } from "vitest";
import { readSources } from "../../../../src/lib/http/sources.ts";

setFlagsFromString("--expose-gc");

function liveBytes() {
  runInNewContext("gc()");
  return process.memoryUsage().heapUsed;
}

test("a cookie that is kept does not keep the 30 KB of cookies beside it", () => {
  const before = liveBytes();
  const tokens = Array.from({ length: 1000 }, (_, at) => {
    const headers = new Headers({
      cookie: `other=${"x".repeat(30_000)}; token=a-long-token-${at}`,
    });
    return readSources([{ kind: "cookie", name: "token" }], { headers });
  });
  expect(liveBytes() - before).toBeLessThan(5e6);
  expect(tokens.at(-1)).toBe("a-long-token-999");
});
