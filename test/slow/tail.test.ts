import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import {
  cpSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { WebSocketServer } from "ws";
import { launchWorkerd } from "../../tools/workerd/launch.ts";
import { startUpstream } from "../support/upstream.ts";

const PATIENCE = { timeout: 60_000, interval: 200 };
const LINE = '{"event":"request","time":"2026-05-01T12:00:00.000Z","tenant":"acme","outcome":"ok"}';
const ENV = {
  ...process.env,
  NO_COLOR: undefined,
  FORCE_COLOR: undefined,
  // The banner looks for a newer wrangler.
  WRANGLER_HIDE_BANNER: "true",
};

const folder = mkdtempSync(join(tmpdir(), "sluicegate-tail-"));
const pipelines = [];

const shell = (script) => promisify(execFile)("bash", ["-c", script], { cwd: folder, env: ENV });

/** Starts a pipeline in a process group of its own, which ends with the test. */
function startPipeline(script, env = {}) {
  const child = spawn("bash", ["-c", script], {
    cwd: folder,
    env: { ...ENV, ...env },
    detached: true,
  });
  const pipeline = { child, stdout: "", stderr: "", closed: once(child, "close") };
  for (const name of ["stdout", "stderr"]) {
    child[name].setEncoding("utf8").on("data", (text) => (pipeline[name] += text));
  }
  pipelines.push(pipeline);
  return pipeline;
}

const addressIn = (pipeline, pattern) =>
  vi.waitUntil(() => pattern.exec(pipeline.stderr)?.[1], PATIENCE);

// A copy has its own secrets and storage, and a free port for the demo upstream.
beforeAll(async () => {
  const sources = readdirSync(".").filter((name) => !/^(\.|node_modules$|test$)/.test(name));
  for (const name of sources) cpSync(name, join(folder, name), { recursive: true });
  symlinkSync(resolve("node_modules"), join(folder, "node_modules"));
  const probe = await startUpstream();
  probe.stop();
  const policy = readFileSync("policy.toml", "utf8").replace(/http:\/\/127[\d.:]+/, probe.url);
  writeFileSync(join(folder, "policy.toml"), policy);
});

afterEach(async () => {
  for (const { child, closed } of pipelines.splice(0)) {
    if (child.exitCode === null) process.kill(-child.pid, "SIGKILL");
    await closed;
  }
});

afterAll(() => rmSync(folder, { recursive: true, force: true, maxRetries: 3 }));

test("Find out why a request was refused: each command prints what the guide shows", async () => {
  const page = readFileSync("docs/operations/troubleshooting.md", "utf8");
  const [start, variables, ...steps] = [
    ...page.matchAll(/^```sh\n([^`]*)```\n(?:\n```\w+\n([^`]*)```)?/gm),
  ];
  expect(steps.length).toBeGreaterThan(5);
  // What differs between runs: ids, times, waits, the sampled count and what has refilled.
  const settled = (text) =>
    text.replace(
      /\b[\da-f]{8}\b[\da-f-]*|[\d:.]{12}|[\d.]+m?s\b|\d{4,}|(?<=count=|_ms=|"rate","remaining":)\d+|\s/g,
      "",
    );
  const idIn = (text) => /^x-request-id: (\w{8})/im.exec(text)?.[1];

  const gateway = startPipeline(start[1].replace("npm start", "npm start -- --port 0"));
  const url = await addressIn(gateway, /running at (\S+)[^]*Ctrl-C/);
  const { stdout: exports } = await shell(
    `set -a\n${variables[1].replace("http://127.0.0.1:8787", url)}export -p`,
  );

  let id;
  for (const [, command, shown = ""] of steps) {
    const run = async () => {
      const { stdout } = await shell(exports + command.replace(idIn(page), id));
      id ??= idIn(stdout);
      for (const line of shown.split("\n"))
        expect(settled(stdout), command).toContain(settled(line));
    };
    // The log lags behind the answers, and reading it again changes nothing.
    await (command.includes("gateway.log") ? vi.waitFor(run, { timeout: 20_000 }) : run());
  }
  expect(gateway.stdout).toMatch(new RegExp(`${id} acme .* 429 rate_limited`));
}, 180_000);

test("wrangler dev's coloured output becomes plain lines, with a caller's controls escaped", async () => {
  await shell("npm run -s prepare");
  const dev = startPipeline(
    "FORCE_COLOR=1 npx wrangler dev --port 0 --inspector-port 0 2>&1 | tee raw.log | npm run -s tail",
  );
  const url = await addressIn(dev, /Ready on (http:\S+)/);
  const { stdout: token } = await shell(`npm run -s token -- --user 'a\u001b[2J\u009b2J\u202e%s'`);
  const response = await fetch(`${url}/v1/marked-path?access_token=${token.trim()}`);
  const id = response.headers.get("x-request-id");
  await fetch(`${url}/echo`);

  await expect.poll(() => dev.stdout, PATIENCE).toMatch(/ - +echo +401 unauthorized /);
  expect(dev.stdout).toMatch(new RegExp(` request +${id.slice(0, 8)} acme +chat +404 no_route `));
  expect(dev.stdout).toContain('user="a\\u001b[2J\\u009b2J\\u202e%s"');
  const raw = readFileSync(join(folder, "raw.log"), "utf8");
  for (const unwanted of ["\u001b", "\u009b", "\u202e", "marked-path"]) {
    expect(raw).toContain(unwanted);
    expect(dev.stdout + dev.stderr).not.toContain(unwanted);
  }
}, 180_000);

describe("wrangler tail, fed workerd's own trace by a mock of Cloudflare's API", () => {
  const traces = [];

  beforeAll(async () => {
    const worker = (name, handler) => ({
      name,
      modules: true,
      compatibilityDate: "2026-04-26",
      script: `export default { ${handler} }`,
    });
    const { miniflare } = await launchWorkerd({
      workers: [
        {
          ...worker(
            "traced",
            `fetch() { console.log('${LINE}'); throw new RangeError("no luck"); }`,
          ),
          tails: ["tracer"],
        },
        {
          ...worker(
            "tracer",
            `tail: ([trace], env) => env.TEST.fetch("http://test", { method: "POST", body: JSON.stringify(trace) })`,
          ),
          serviceBindings: {
            TEST: async (request) => Response.json(traces.push(await request.text())),
          },
        },
      ],
    });
    await (await miniflare.dispatchFetch("http://gate.test/?access_token=MARKED")).text();
    await vi.waitUntil(() => traces.length > 0, PATIENCE);
    await miniflare.dispose();
  });

  async function tailThroughWrangler(format, messages) {
    const api = await startUpstream((_request, response) => {
      const result = { id: "1", url: api.url.replace("http", "ws"), expires_at: "2100-01-01" };
      response.end(JSON.stringify({ success: true, errors: [], messages: [], result }));
    });
    onTestFinished(() => api.stop());
    new WebSocketServer({ server: api.server }).on("connection", (socket) => {
      // Wrangler does not mask its greeting, so `ws` hangs up, after sending these.
      socket.on("error", () => {});
      for (const message of messages) socket.send(message);
    });
    const pipeline = startPipeline(
      `npx wrangler tail --format ${format} | tee raw.log | npm run -s tail`,
      {
        CLOUDFLARE_API_BASE_URL: api.url,
        CLOUDFLARE_API_TOKEN: "made-up",
        CLOUDFLARE_ACCOUNT_ID: "made-up",
      },
    );
    await expect.poll(() => pipeline.stdout + pipeline.stderr, PATIENCE).toContain("Sampling");
    await expect.poll(() => pipeline.stderr + pipeline.stdout, PATIENCE).toContain("no luck");
    expect(readFileSync(join(folder, "raw.log"), "utf8")).toContain("MARKED");
    expect(pipeline.stdout + pipeline.stderr).not.toContain("MARKED");
    return pipeline.stdout.trimEnd().split("\n");
  }

  const REQUEST = expect.stringMatching(/^12:00:00.000 request +- +acme +- +- +ok +-$/);
  const OVERLOAD = JSON.stringify({
    outcome: "ok",
    logs: [],
    exceptions: [],
    event: { type: "overload", message: "Sampling" },
  });

  test("in JSON gives the log line, the exception and the notice, and not the URL", async () => {
    expect(await tailThroughWrangler("json", [...traces, OVERLOAD])).toEqual([
      REQUEST,
      expect.stringMatching(/^[\d:.]{12} exception .* message="(RangeError: )?no luck"/),
      expect.stringMatching(/ tail .* overload .* message=Sampling$/),
    ]);
  }, 120_000);

  test("in the pretty format gives the log line, and the rest as text", async () => {
    expect(await tailThroughWrangler("pretty", [...traces, OVERLOAD])).toEqual([REQUEST]);
  }, 120_000);
});

test("it ends quietly when its reader leaves", async () => {
  const { stdout, stderr } = await shell(
    `yes '${LINE}' | head -n 100000 | npm run -s tail | head -n 1; echo "code \${PIPESTATUS[2]}"`,
  );
  expect(stdout).toMatch(/^12:00:00.000 request .*\ncode 0\n$/);
  expect(stderr).toBe("");
});
