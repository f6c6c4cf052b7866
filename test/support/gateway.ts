import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { SignJWT } from "jose";
import { parse } from "smol-toml";
import { inject } from "vitest";
import { launchWorkerd } from "../../tools/workerd/launch.ts";
import { bundleWorker } from "./bundle.ts";

export const JWT_SECRET = "a secret for tests, long enough for HS256";
export const JWT = { secret: "${JWT_SECRET}", issuer: "https://id.example.com/", audience: "gate" };

/** Signs a token that a policy with `auth.jwt = JWT` accepts. A claim set to undefined is left out. */
export function token(tenant, claims = {}) {
  const exp = Math.floor(Date.now() / 1000) + 3600;
  return new SignJWT({ iss: JWT.issuer, aud: JWT.audience, exp, tenant_id: tenant, ...claims })
    .setProtectedHeader({ alg: "HS256" })
    .sign(new TextEncoder().encode(JWT_SECRET));
}

export async function bearer(tenant, claims = {}) {
  return { authorization: `Bearer ${await token(tenant, claims)}` };
}

// The shipped bundle, with the platform's faults added: an object can be aborted,
// and a tenant named `unreachable-…` or `overloaded-…` has one that always is.
// Tenant and Upstream objects also count their `acquire` calls, and the objects of jobs show their storage.
// The Monitor counts the reports that it is offered, and can be broken in several ways.
const ENTRY = `
  import worker, { TenantObject as Tenant, UpstreamObject as Upstream } from "./index.js";
  import { JobsObject as Jobs, RunnerObject as Runner, MonitorObject as Monitor } from "./index.js";
  export * from "./index.js";
  const tenantAsks = new Map();
  export class TenantObject extends Tenant {
    countAsks() { return tenantAsks.get(this.ctx.id.name) ?? 0; }
    abort() { this.ctx.abort("aborted by a test"); }
    acquire(...facts) {
      const name = this.ctx.id.name ?? "";
      tenantAsks.set(name, this.countAsks() + 1);
      if (name.startsWith("unreachable-")) this.abort();
      if (name.startsWith("overloaded-")) throw Object.assign(new Error("overloaded by a test"), { overloaded: true });
      return super.acquire(...facts);
    }
  }
  export class UpstreamObject extends Upstream {
    #asks = 0;
    countAsks() { return this.#asks; }
    abort() { this.ctx.abort("aborted by a test"); }
    acquire(...ask) {
      this.#asks++;
      return super.acquire(...ask);
    }
  }
  const inspectable = (Base) => class extends Base {
    abort() { this.ctx.abort("aborted by a test"); }
    async showStorage() {
      const { storage } = this.ctx;
      const names = storage.sql.exec("SELECT name FROM sqlite_master WHERE type = 'table'").toArray();
      return {
        tables: names.map(({ name }) => name).filter((name) => !/^(_|sqlite_)/.test(name)),
        keys: [...storage.kv.list()].map(([key]) => key),
        alarm: await storage.getAlarm(),
      };
    }
  };
  export class RunnerObject extends inspectable(Runner) {
    async vanish() {
      await this.ctx.storage.deleteAll();
      await this.ctx.storage.sync();
      this.abort();
    }
  }
  const NEWER = 1000;
  let isRolledBack = false;
  export class JobsObject extends inspectable(Jobs) {
    constructor(ctx, env) {
      const version = ctx.storage.kv.get("schema_version");
      if (version > NEWER && !isRolledBack) ctx.storage.kv.put("schema_version", version - NEWER);
      super(ctx, env);
    }
    async rollBack() {
      isRolledBack = true;
      this.ctx.storage.kv.put("schema_version", this.ctx.storage.kv.get("schema_version") + NEWER);
      await this.ctx.storage.sync();
      this.abort();
    }
    rollForward() { isRolledBack = false; }
  }
  let monitorFault;
  let monitorReports = 0;
  export class MonitorObject extends Monitor {
    setFault(fault) { monitorFault = fault; }
    countReports() { return monitorReports; }
    async wipe() {
      await this.ctx.storage.deleteAll();
      await this.ctx.storage.sync();
      this.ctx.abort("wiped by a test");
    }
    readMetrics() {
      if (monitorFault === "down") throw new Error("broken by a test");
      return super.readMetrics();
    }
    async merge(reports) {
      monitorReports++;
      while (monitorFault === "hanging") await scheduler.wait(20);
      if (monitorFault === "down") throw new Error("broken by a test");
      const merged = super.merge(reports);
      if (monitorFault === "aborting") this.ctx.abort("aborted by a test");
      await merged;
      if (monitorFault === "mute") throw new Error("muted by a test");
    }
  }
  export default {
    async fetch(request, env, ctx) {
      const order = request.headers.get("test-object");
      if (order === null) return worker.fetch(request, env, ctx);
      const [binding, name, method, ...values] = JSON.parse(order);
      return Response.json(await env[binding].getByName(name)[method](...values).catch(() => null) ?? null);
    },
  };`;

// Every tenant is a new database file. Syncing those to a disk would take half of the tests' time,
// and a file in memory outlives a killed process just as well.
const STORAGE_ROOT = existsSync("/dev/shm") ? "/dev/shm" : tmpdir();

function workerOptions(name, folder, bindings, serviceBindings) {
  const config = parse(readFileSync("wrangler.toml", "utf8"));
  return {
    name,
    modulesRoot: folder,
    modules: [
      { type: "ESModule", path: join(folder, "entry.js"), contents: ENTRY },
      { type: "ESModule", path: join(folder, "index.js") },
    ],
    compatibilityDate: config.compatibility_date,
    compatibilityFlags: config.compatibility_flags,
    durableObjects: Object.fromEntries(
      config.durable_objects.bindings.map(({ name: binding, class_name: className }) => [
        binding,
        { className, useSQLite: true, scriptName: "gateway" },
      ]),
    ),
    bindings,
    serviceBindings,
  };
}

/**
 * Runs the bundled Worker in workerd, on a loopback port, with its storage in files.
 * `workers` are further Miniflare workers, for `serviceBindings` to name.
 * Each policy in `fronts` gets one more isolate, which uses the first one's objects, as in a deploy.
 * `app` is the entry file of another Worker to run. Without `policy`, a Worker keeps its own.
 */
export async function startGateway(
  policy,
  { secrets = {}, serviceBindings, workers = [], fronts = [], app } = {},
) {
  const storage = mkdtempSync(join(STORAGE_ROOT, "sluicegate-storage-"));
  const folder = app ? bundleWorker(app, join(storage, "bundle")) : inject("bundleFolder");
  let workerd;

  async function start(current) {
    const bindings = {
      JWT_SECRET,
      ...secrets,
      ...(current && { POLICY: JSON.stringify(current) }),
    };
    workerd = await launchWorkerd({
      storage,
      workers: [
        workerOptions("gateway", folder, bindings, serviceBindings),
        ...fronts.map((front, at) =>
          workerOptions(
            `front-${at}`,
            folder,
            { ...bindings, POLICY: JSON.stringify(front) },
            serviceBindings,
          ),
        ),
        ...workers,
      ],
      onOutput: (line) => gateway.output.push(line),
    });
    gateway.url = workerd.url;
    gateway.directUrl = await workerd.directUrl();
    for (const at of fronts.keys()) {
      const url = await workerd.directUrl(`front-${at}`);
      gateway.fronts[at] = { url, fetch: (path, init) => fetch(url + path, init) };
    }
  }

  async function callObject(...order) {
    const response = await gateway.fetch("/", {
      headers: { "test-object": JSON.stringify(order) },
    });
    return response.json();
  }

  const gateway = {
    url: "",
    /** The same Worker without Miniflare's entry worker, which rewrites encodings and adds the caller's address. */
    directUrl: "",
    fronts: [],
    /** Every line that workerd printed. */
    output: [],
    logs: () =>
      gateway.output.filter((line) => line.startsWith("{")).map((line) => JSON.parse(line)),
    pid: () => workerd.process.pid,
    fetch: (path, init) => fetch(gateway.url + path, init),
    abortTenant: (tenant) => callObject("TENANT", tenant, "abort"),
    /** How often a tenant's object has been asked to decide a request, across its restarts. */
    asksOfTenant: (tenant) => callObject("TENANT", tenant, "countAsks"),
    abortUpstream: (upstream) => callObject("UPSTREAM", upstream, "abort"),
    /** How often an upstream's object has been asked for a place since it started. */
    asksOf: (upstream) => callObject("UPSTREAM", upstream, "countAsks"),
    abortJobs: (tenant) => callObject("JOBS", tenant, "abort"),
    abortRunner: (runner) => callObject("RUNNER", runner, "abort"),
    /** Aborts a runner for good: its alarm, if the runtime retries it, finds nothing to do. */
    loseRunner: (runner) => callObject("RUNNER", runner, "vanish"),
    /** Makes a tenant's jobs look as if a newer release had stored them, until `rollForwardJobs`. */
    rollBackJobs: (tenant) => callObject("JOBS", tenant, "rollBack"),
    rollForwardJobs: () => callObject("JOBS", "", "rollForward"),
    /**
     * Until `mendMonitor`, the Monitor is `down` (it throws), `mute` (it stores a report and then throws),
     * `aborting` (it is reset before it has stored one) or `hanging`.
     */
    breakMonitor: (fault) => callObject("MONITOR", "monitor", "setFault", fault),
    mendMonitor: () => callObject("MONITOR", "monitor", "setFault"),
    wipeMonitor: () => callObject("MONITOR", "monitor", "wipe"),
    /** What the Monitor has been told. Unlike a scrape, this makes no isolate report. */
    peekAtMonitor: () => callObject("MONITOR", "monitor", "readMetrics"),
    /** How often the Monitor has been called with reports since workerd started. */
    monitorReports: () => callObject("MONITOR", "monitor", "countReports"),
    /** The tables, keys and alarm of a `JOBS` or `RUNNER` object. */
    storageOf: (binding, name) => callObject(binding, name, "showStorage"),
    /** Whether any file of any object's storage holds `text`. */
    isOnDisk: (text) =>
      readdirSync(storage, { recursive: true, withFileTypes: true })
        .filter((entry) => entry.isFile())
        .some((file) => readFileSync(join(file.parentPath, file.name)).includes(text)),
    /** SIGKILL, then a new process on the same storage. The address changes. */
    async crashAndRestart(nextPolicy = policy) {
      await workerd.kill();
      await start(nextPolicy);
    },
    async stop() {
      await workerd.kill();
      rmSync(storage, { recursive: true, force: true });
    },
  };
  await start(policy);
  return gateway;
}
