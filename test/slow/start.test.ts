import { exec, execFile, spawn } from "node:child_process";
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
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { isPortFree } from "../../tools/scripts/lib/loopback.ts";
import { startUpstream } from "../support/upstream.ts";

const PATIENCE = { timeout: 50_000, interval: 100 };
const NOT_COPIED = /^(\.|node_modules$|dist$|test$)/;

let folder;
let upstreamPort;
const started = [];

async function freePort() {
  const probe = await startUpstream();
  probe.stop();
  return Number(new URL(probe.url).port);
}

function editPolicy(pattern, replacement) {
  const path = join(folder, "policy.toml");
  const before = readFileSync(path, "utf8");
  expect(before).toMatch(pattern);
  writeFileSync(path, before.replace(pattern, replacement));
}

function npmRun(...args) {
  return promisify(execFile)("npm", ["run", "--silent", ...args], { cwd: folder });
}

/** Runs a command in a process group of its own, as a terminal would. */
function launch(command, ...args) {
  const child = spawn(command, args, { cwd: folder, detached: true });
  const job = { group: child.pid, output: "" };
  for (const stream of [child.stdout, child.stderr]) {
    stream.on("data", (chunk) => (job.output += chunk));
  }
  started.push(job);
  return job;
}

function pressCtrlC({ group }) {
  process.kill(-group, "SIGINT");
}

/** The processes of a group that still run. */
async function survivors({ group }) {
  const { stdout } = await promisify(execFile)("ps", ["-A", "-o", "pgid=,stat=,comm="]);
  const rows = stdout.split("\n").map((row) => row.trim().split(/\s+/));
  return rows
    .filter(([id, state]) => Number(id) === group && !state.startsWith("Z"))
    .map((row) => row.at(-1));
}

async function getAs(url, ...tokenOptions) {
  const { stdout } = await npmRun("token", "--", ...tokenOptions);
  const headers = { authorization: `Bearer ${stdout.trim()}` };
  return (path) => fetch(url + path, { headers });
}

/** Uses the console's address and tokens as a command printed them. */
function followInvitation(output) {
  const [, api] = /console is at (\S+)\/console/.exec(output);
  const readAs = (pattern) => async (path) => {
    const headers = { authorization: `Bearer ${pattern.exec(output)[1]}` };
    return (await fetch(api + path, { headers })).json();
  };
  return {
    page: () => fetch(`${api}/console`),
    asManager: readAs(/manager of acme: (\S+)/),
    asOperator: readAs(/the operator: (\S+)/),
  };
}

// A copy without secrets, storage or a built console, as a fresh clone is, whose demo upstream has a free port.
beforeAll(async () => {
  folder = mkdtempSync(join(tmpdir(), "sluicegate-clone-"));
  for (const name of readdirSync(".").filter((entry) => !NOT_COPIED.test(entry))) {
    cpSync(name, join(folder, name), { recursive: true });
  }
  symlinkSync(resolve("node_modules"), join(folder, "node_modules"));
  upstreamPort = await freePort();
  editPolicy(/127\.0\.0\.1:\d+/, `127.0.0.1:${upstreamPort}`);
});

afterAll(async () => {
  for (const job of started) {
    if ((await survivors(job)).length > 0) process.kill(-job.group, "SIGKILL");
  }
  rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
});

describe("npm start", () => {
  let job;
  let url;

  beforeAll(async () => {
    job = launch("npm", "start", "--", "--port", "0");
    await vi.waitFor(() => expect(job.output).toContain("Ctrl-C"), PATIENCE);
    url = /running at (\S+)/.exec(job.output)[1];
  });

  test("prints curl lines that work as pasted", async () => {
    const answers = [];
    for (const line of job.output.match(/^curl .*/gm)) {
      answers.push((await promisify(exec)(line)).stdout);
    }
    expect(answers).toHaveLength(8);
    const [echo, events, toolCall, chat, accepted, jobs, flood, limits] = answers;

    expect(echo).toMatch(/^HTTP\/1.1 200/);
    expect(echo).toMatch(/^ratelimit: .*"rate"/im);
    expect(echo).toContain('"sluice-tenant": "acme"');
    expect(echo).not.toContain("Bearer");

    expect(events).toMatch(/"percent":100\b[^]*job\.completed\ndata: .*"progressSent":10000/);
    expect(events.match(/job\.progress/g).length).toBeLessThan(100);
    expect(toolCall).toMatch(/"progress":10000\b[^]*"progressSent":10000/);
    expect(toolCall.match(/notifications\/progress/g).length).toBeLessThan(100);

    expect(chat).toMatch(/"content":"stand-in, "[^]*data: \[DONE\]/);
    expect(chat).not.toContain("total_tokens");
    // One token in at 2.5 a million, and eight out at 10.
    expect(JSON.parse(limits).limits).toContainEqual(
      expect.objectContaining({ name: "monthly", remaining: 4.9999175 }),
    );

    expect(accepted).toMatch(/^HTTP\/1.1 202/);
    expect(accepted).toContain(`/_sluice/v1/jobs/${JSON.parse(jobs).jobs[0].id}`);

    expect(new Set(flood.trim().split("\n"))).toEqual(new Set(["200", "429"]));
    expect(JSON.parse(limits)).toMatchObject({ tenant: "acme", plan: "free" });
    expect(job.output).not.toMatch(/^\s+at .*:\d+/m);
  });

  test("prints the console's address, and tokens that open it", async () => {
    const { page, asManager, asOperator } = followInvitation(job.output);
    expect(await (await page()).text()).toContain("<title>Sluicegate</title>");
    expect(await asManager("/v1/keys")).toEqual({ keys: [] });
    expect((await asOperator("/admin/upstreams")).upstreams).toMatchObject([{ name: "demo" }]);
  });

  test("accepts what npm run token prints", async () => {
    const get = await getAs(
      url,
      "--tenant",
      "globex",
      "--plan",
      "pro",
      "--user",
      "u-1",
      "--manage",
    );
    expect(await (await get("/_sluice/v1/limits")).json()).toMatchObject({
      tenant: "globex",
      plan: "pro",
      manager: true,
    });
    expect((await (await get("/echo")).json()).headers["sluice-user"]).toBe("u-1");
  });

  test("makes no token for a plan that the policy lacks", async () => {
    await expect(npmRun("token", "--", "--plan", "gold")).rejects.toMatchObject({
      stdout: "",
      stderr: expect.stringContaining('no plan named "gold"'),
    });
  });

  test("says which port is taken when it is started twice", async () => {
    await expect(npmRun("start")).rejects.toMatchObject({
      stderr: expect.stringMatching(`^Port ${upstreamPort} is taken`),
    });
  });

  test("leaves room for the demo, which tells its story", async () => {
    const { stdout, stderr } = await npmRun("demo");
    const figure = (pattern) => Number(pattern.exec(stdout)?.[1]);

    expect(figure(/noisy: 300 sent, \d+ admitted, (\d+) refused/)).toBeGreaterThan(200);
    expect(stdout).toContain("quiet: 10 sent, 10 admitted, 0 refused");
    expect(stdout).toMatch(/EventSource 3: open\s+EventSource 4: refused with 429/);
    expect(figure(/progress events: 10,000 in, (\d+) out/)).toBeLessThan(100);
    expect(stdout).toContain("log events: 5 in, 5 out");
    expect(stdout).toMatch(/search "weir": .*\s+search "spillway" is refused/);
    expect(figure(/10,000 progress notifications in, (\d+) out/)).toBeLessThan(100);
    expect(figure(/\d+ answered, (\d+) refused/)).toBeGreaterThan(20);
    expect(stdout).toMatch(/reported ([1-5],\d{3}) tokens, and the balance fell by \1,/);
    expect(stderr).toBe("");
  }, 120_000);

  test("reloads a saved policy, and explains a broken one", async () => {
    const get = await getAs(url, "--tenant", "editor");
    const health = async () => (await get("/_sluice/health")).status;
    const quota = async () => (await get("/echo")).headers.get("ratelimit-policy");
    expect(await quota()).toContain('"rate";q=60;');

    editPolicy("60/min", "60/m1n");
    await expect
      .poll(() => job.output, PATIENCE)
      .toMatch(/^ +plans\.free\.limits\.rate\.requests: "60\/m1n"/m);
    await expect.poll(health, PATIENCE).toBe(500);

    editPolicy("60/m1n", "77/min");
    await expect.poll(quota, PATIENCE).toContain('"rate";q=77;');
  }, 120_000);

  test("ends everything on Ctrl-C, even with a stream open", async () => {
    const get = await getAs(url, "--tenant", "viewer");
    const stream = await get("/events/long?steps=600&seconds=600");
    expect(stream.status).toBe(200);
    expect((await survivors(job)).join()).toContain("workerd");

    pressCtrlC(job);
    await expect.poll(() => survivors(job), PATIENCE).toEqual([]);
    expect(await isPortFree(upstreamPort)).toBe(true);
    expect(await isPortFree(Number(new URL(url).port))).toBe(true);
  });
});

test("npm start ends everything when only npm is told to stop", async () => {
  const job = launch("npm", "start", "--", "--port", "0");
  await vi.waitFor(() => expect(job.output).toContain("Ctrl-C"), PATIENCE);
  process.kill(job.group, "SIGTERM");
  await expect.poll(() => survivors(job), PATIENCE).toEqual([]);
}, 120_000);

test("the live demo keeps four tenants calling until Ctrl-C", async () => {
  const job = launch("npm", "run", "demo", "--", "--live");
  await vi.waitFor(() => expect(job.output).toContain("Ctrl-C"), PATIENCE);
  const { asManager, asOperator } = followInvitation(job.output);
  await expect
    .poll(async () => (await asOperator("/admin/tenants")).tenants, PATIENCE)
    .toHaveLength(4);
  await expect
    .poll(async () => (await asManager("/v1/usage?interval=minute")).totals.tokens, PATIENCE)
    .toBeGreaterThan(0);
  expect(job.output).not.toContain("failed");

  pressCtrlC(job);
  await expect.poll(() => survivors(job), PATIENCE).toEqual([]);
}, 180_000);

test("plain wrangler dev works after an install, beside npm run upstream", async () => {
  rmSync(join(folder, ".dev.vars"), { force: true });
  await npmRun("prepare");
  const upstream = launch("npm", "run", "upstream");
  const wrangler = launch("npx", "wrangler", "dev", "--port", "0", "--inspector-port", "0");
  await vi.waitFor(() => {
    expect(upstream.output).toContain(`:${upstreamPort}`);
    expect(wrangler.output).toContain("Ready on");
  }, PATIENCE);

  const get = await getAs(/Ready on .*?(http:\/\/[\w.]+:\d+)/.exec(wrangler.output)[1]);
  expect((await (await get("/echo")).json()).headers["sluice-tenant"]).toBe("acme");
}, 120_000);
