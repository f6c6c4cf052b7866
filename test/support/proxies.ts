import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { vi } from "vitest";
import { captures, section } from "./pages.ts";
import { freeAddress } from "./prometheus.ts";

export const FORWARD_AUTH_GUIDE = "docs/guides/forward-auth.md";

const TEMPORARY = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];

/** How to run each proxy as one process that keeps to its folder, with the guide's configuration inside its own. */
const PROXIES = {
  nginx: {
    program: "nginx",
    words: (file, folder) => ["-p", folder, "-c", file],
    configure: (sample, { listen, gateway }) => `
      daemon off; master_process off; pid nginx.pid; events {}
      http {
        access_log off;
        ${TEMPORARY.map((it) => `${it}_temp_path ${it};`).join(" ")}
        ${sample
          .replace("listen 8080", `listen ${listen}`)
          .replace("gateway.example.com:443", gateway)
          .replace("https://sluicegate", "http://sluicegate")}
      }`,
  },
  Caddy: {
    program: "caddy",
    words: (file) => ["run", "--adapter", "caddyfile", "--config", file],
    configure: (sample, { listen, gateway }) =>
      `{\n admin off\n auto_https off\n}\n${sample
        .replace(":8080 {", `http://${listen} {\n bind 127.0.0.1`)
        .replace("https://gateway.example.com", `http://${gateway}`)}`,
  },
};

export const missingProxies = () =>
  Object.values(PROXIES)
    .map(({ program }) => program)
    .filter((program) => spawnSync(program, ["-h"]).error);

/** A real proxy on a loopback port. Of the guide's configuration, only the addresses and the token change. */
export async function startProxy(name, { gatewayUrl, backendUrl, token }) {
  const { program, words, configure } = PROXIES[name];
  const page = readFileSync(FORWARD_AUTH_GUIDE, "utf8");
  const [sample] = captures(section(page, name), /^```\w+\n(.*?)^```/gms);
  const address = await freeAddress();
  const config = configure(sample.replace("127.0.0.1:3000", new URL(backendUrl).host), {
    listen: address.host,
    gateway: new URL(gatewayUrl).host,
  }).replace("YOUR_SERVICE_TOKEN", token);
  if (/https:|:443\b|[ \n]:?8080\b/.test(config))
    throw new Error(`An address of the guide's has moved:\n${config}`);

  const folder = mkdtempSync(join(tmpdir(), "sluicegate-proxy-"));
  const file = join(folder, "config");
  writeFileSync(file, config);
  const env = { PATH: process.env.PATH, HOME: folder };
  const child = spawn(program, words(file, folder), { env });
  const closed = once(child, "close");
  let log = "";
  child.stderr.on("data", (text) => (log += text));
  async function stop() {
    child.kill("SIGKILL");
    await closed;
    rmSync(folder, { recursive: true, force: true });
  }
  async function knock() {
    const socket = connect(Number(address.port), address.hostname);
    await once(socket, "connect");
    socket.destroy();
  }
  try {
    await vi.waitFor(knock, { timeout: 20_000, interval: 50 });
  } catch (cause) {
    await stop();
    throw new Error(`${name} did not start:\n${log}`, { cause });
  }
  return { url: address.origin, stop };
}
