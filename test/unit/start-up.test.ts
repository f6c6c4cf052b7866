// What an isolate does before its first request. The work is counted, and `npm run bench` times it.
import { Session } from "node:inspector/promises";
import { runInNewContext } from "node:vm";
import { build } from "esbuild";
import { beforeAll, expect, test } from "vitest";
import { WORKER_BUILD } from "../../tools/workerd/esbuild-options.ts";

const SCRIPT = "start-up.js";
/** Half as many again as start-up makes. */
const CALLS_MAX = 4000;

const options = { ...WORKER_BUILD, entryPoints: ["src/index.ts"], write: false as const };
const schemaKinds = new Set();
let calls;
let imports;

beforeAll(async () => {
  const { outputFiles, metafile } = await build({ ...options, format: "iife", metafile: true });
  imports = Object.values(metafile.inputs).flatMap((input) => input.imports);
  const globals = {
    TextDecoder,
    TextEncoder,
    URL,
    Headers,
    Request,
    Response,
    crypto,
    require: () => ({ DurableObject: class {}, RpcTarget: class {} }),
    // Zod shows this hook every schema and check that is made.
    __zod_globalConfig: { postProcessor: ({ _zod: { def } }) => schemaKinds.add(def.type) },
  };

  const session = new Session();
  session.connect();
  await session.post("Profiler.enable");
  await session.post("Profiler.startPreciseCoverage", { callCount: true });
  runInNewContext(outputFiles[0].text, globals, SCRIPT);
  const { result } = await session.post("Profiler.takePreciseCoverage");
  session.disconnect();
  calls = result
    .filter(({ url }) => url === SCRIPT)
    .flatMap(({ functions }) => functions)
    .map(({ functionName: name, ranges: [{ count }] }) => ({ name, count }))
    .toSorted((a, b) => b.count - a.count);
});

test("start-up builds no schema", () => {
  expect([...schemaKinds], "wrap a top-level schema in z.lazy").toEqual(["lazy"]);
});

test("start-up makes few calls", () => {
  const total = calls.reduce((sum, { count }) => sum + count, 0);
  const busiest = calls.slice(0, 8).map(({ name, count }) => `${name || "anonymous"} ${count}`);
  expect(total).toBeGreaterThan(0);
  expect(total, `the most are of ${busiest.join(", ")}`).toBeLessThan(CALLS_MAX);
});

test("start-up does not evaluate the list prices", () => {
  const prices = imports.filter(({ path }) => path.includes("genai-prices"));
  expect(prices.map(({ kind }) => kind)).toEqual(["dynamic-import"]);
});

test("the Worker has only Zod's mini build", () => {
  const entries = imports.filter(({ original }) => /^zod(?!\/v4\/locales)/.test(original));
  expect(new Set(entries.map(({ original }) => original))).toEqual(new Set(["zod/mini"]));
});

test("the bundle is ASCII, which V8 stores at one byte a character", async () => {
  const { outputFiles } = await build({ ...options, minify: true });
  expect(outputFiles[0].text.match(/[^\p{ASCII}].{0,40}/gu), "write it as \\uXXXX").toBeNull();
});
