import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { vi } from "vitest";
import { listenOnLoopback } from "../../tools/scripts/lib/loopback.ts";

export const missingPrograms = () =>
  ["prometheus", "promtool"].filter((name) => spawnSync(name, ["--version"]).error);

/** Resolves with the exit status, and all that it printed. */
export async function promtool(words, input = "") {
  const child = spawn("promtool", words);
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (output += text));
  child.stdin.end(input);
  const [status] = await once(child, "close");
  return { status, output };
}

export async function freeAddress() {
  const probe = createServer();
  const url = await listenOnLoopback(probe, 0);
  await once(probe.close(), "close");
  return new URL(url);
}

/** A copy of `monitoring/` whose sample configuration scrapes `target` every second. */
function configure(target, token) {
  const folder = mkdtempSync(join(tmpdir(), "sluicegate-prometheus-"));
  cpSync("monitoring", folder, { recursive: true });
  const config = join(folder, "prometheus.yml");
  const sample = readFileSync(config, "utf8");
  if (!sample.includes('["gateway.example.com"]'))
    throw new Error("The sample's target has moved.");
  writeFileSync(
    config,
    sample
      .replace("gateway.example.com", target)
      .replace("scheme: https", "scheme: http")
      .replaceAll("interval: 15s", "interval: 1s"),
  );
  writeFileSync(join(folder, "metrics-token"), `${token}\n`);
  return { folder, config };
}

/** A real Prometheus on a loopback port, with the shipped rules. `target` is a host and port. */
export async function startPrometheus(target, token) {
  const { folder, config } = configure(target, token);
  const address = await freeAddress();
  const child = spawn("prometheus", [
    `--config.file=${config}`,
    `--storage.tsdb.path=${join(folder, "data")}`,
    `--web.listen-address=${address.host}`,
  ]);
  const closed = once(child, "close");
  let log = "";
  child.stderr.on("data", (text) => (log += text));

  async function get(path) {
    const response = await fetch(`${address.origin}/api/v1/${path}`);
    if (!response.ok) throw new Error(`Prometheus says ${await response.text()}`);
    return (await response.json()).data;
  }
  const prometheus = {
    config,
    rules: async () => (await get("rules")).groups.flatMap((group) => group.rules),
    /** The labels and value of each result. Those that are NaN or infinite are left out. */
    async query(query) {
      const { result } = await get(`query?${new URLSearchParams({ query })}`);
      return result
        .map(({ metric, value }) => ({ labels: metric, value: Number(value[1]) }))
        .filter(({ value }) => Number.isFinite(value));
    },
    async stop() {
      child.kill("SIGKILL");
      await closed;
      rmSync(folder, { recursive: true, force: true });
    },
  };
  try {
    await vi.waitFor(() => prometheus.query("vector(1)"), { timeout: 30_000, interval: 100 });
  } catch (cause) {
    await prometheus.stop();
    throw new Error(`Prometheus did not start:\n${log}`, { cause });
  }
  return prometheus;
}
