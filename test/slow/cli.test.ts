import { execFile } from "node:child_process";
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { text as readBody } from "node:stream/consumers";
import { build } from "esbuild";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { unstable_getMiniflareWorkerOptions } from "wrangler";
import { readDevSecrets } from "../../cli/project/dev-secrets.ts";
import { installWranglerCommand } from "../../cli/project/packages.ts";
import { CLI_BUILD } from "../../tools/scripts/lib/cli-build.ts";
import { launchWorkerd } from "../../tools/workerd/launch.ts";
import { captures } from "../support/pages.ts";
import { startUpstream } from "../support/upstream.ts";

/** Wrangler is slow to start on a busy machine. */
const PATIENCE = { timeout: 180_000 };
const PUBLIC_URL = "https://origin.acme.dev";
const { version } = JSON.parse(readFileSync("package.json", "utf8"));

// A folder where the package is installed. Its library is this checkout's source.
const root = mkdtempSync(join(tmpdir(), "sluicegate-cli-"));
const bin = join(root, "node_modules/sluicegate/dist/cli.js");
let cloudflare;
/** By Worker, the names of its secrets, or a status to fail with. */
const workers = new Map();
const uploads = [];

function write(folder, files) {
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }
}

const read = (folder, name) => readFileSync(join(folder, name), "utf8");
const edit = (folder, name, change) => write(folder, { [name]: change(read(folder, name)) });

function run(cwd, command, args, env) {
  const options = {
    cwd,
    env: {
      PATH: process.env.PATH,
      HOME: root,
      CLOUDFLARE_API_BASE_URL: cloudflare.url,
      CLOUDFLARE_API_TOKEN: "made-up",
      CLOUDFLARE_ACCOUNT_ID: "made-up",
      WRANGLER_SEND_METRICS: "false",
      WRANGLER_SEND_ERROR_REPORTS: "false",
      // The banner looks for a newer wrangler.
      WRANGLER_HIDE_BANNER: "true",
      npm_config_update_notifier: "false",
      ...env,
    },
  };
  return new Promise((done) => {
    execFile(command, args, options, (error, stdout, stderr) =>
      done({ code: error?.code ?? 0, stdout, stderr }),
    );
  });
}

const sluicegate = (cwd, ...args) => run(cwd, process.execPath, [bin, ...args]);

async function newProject(name, ...options) {
  const { code, stdout, stderr } = await sluicegate(root, "init", name, ...options);
  expect(code, stderr).toBe(0);
  return { folder: join(root, name), stdout, stderr };
}

/** As much of Cloudflare's API as listing secrets and deploying call. */
async function answerAsCloudflare(request, response) {
  const body = await readBody(request);
  const [, worker, rest] =
    /\/workers\/(?:scripts|services)\/([\w-]+)([^?]*)/.exec(request.url) ?? [];
  const send = (status, result, errors = []) => {
    response.writeHead(status, { "content-type": "application/json" });
    response.end(JSON.stringify({ success: status === 200, result, errors, messages: [] }));
  };
  const secrets = workers.get(worker);
  if (request.method === "PUT" && rest === "") {
    uploads.push({ worker, body });
    return send(200, { id: worker, deployment_id: "0".repeat(32) });
  }
  if (rest === "/subdomain") return send(200, { enabled: true, previews_enabled: true });
  if (request.url.endsWith("/subdomain")) return send(200, { subdomain: "made-up" });
  if (!worker) return send(200, []);
  if (secrets === 403) return send(403, null, [{ code: 9109, message: "Invalid access token" }]);
  if (rest === "/secrets" && secrets)
    return send(
      200,
      secrets.map((name) => ({ name, type: "secret_text" })),
    );
  return send(404, null, [{ code: 10007, message: "This Worker does not exist" }]);
}

beforeAll(async () => {
  cloudflare = await startUpstream(answerAsCloudflare);
  write(root, {
    "package.json": '{ "dependencies": { "sluicegate": "file:sluicegate.tgz" } }',
    "node_modules/sluicegate/package.json": JSON.stringify({
      name: "sluicegate",
      type: "module",
      exports: { ".": "./index.js", "./console": "./console.js" },
    }),
    "node_modules/sluicegate/index.js": `export * from ${JSON.stringify(resolve("src/sluicegate.ts"))};`,
    "node_modules/sluicegate/console.js": `export { default } from ${JSON.stringify(resolve("dist/console.ts"))};`,
  });
  for (const name of ["hono", "wrangler"])
    symlinkSync(resolve("node_modules", name), join(root, "node_modules", name));
  await build({ entryPoints: ["cli/main.ts"], outfile: bin, ...CLI_BUILD });
});

afterAll(() => {
  cloudflare.stop();
  rmSync(root, { recursive: true, force: true, maxRetries: 3 });
});

describe("every command", () => {
  test.each(["init", "check", "token", "tail", "deploy"])(
    "%s has help, and refuses an unknown option",
    async (name) => {
      const [help, mistake] = await Promise.all([
        sluicegate(root, name, "--help"),
        sluicegate(root, name, "--nope"),
      ]);
      expect(help).toMatchObject({
        code: 0,
        stdout: expect.stringMatching(`^Usage: sluicegate ${name}`),
        stderr: "",
      });
      expect(mistake).toMatchObject({
        code: 2,
        stdout: "",
        stderr: expect.stringMatching(/'--nope'.*Usage:/s),
      });
      const manual = readFileSync(
        name === "tail" ? "docs/reference/logs.md" : "docs/reference/cli.md",
        "utf8",
      );
      for (const option of captures(help.stdout, /^ {2}(--[\w-]+)/gm))
        expect(manual).toContain(`\`${option}`);
    },
  );

  test("is listed by the help, and for a word that is none", async () => {
    expect(await sluicegate(root, "--version")).toMatchObject({ code: 0, stdout: `${version}\n` });
    expect(await sluicegate(root, "--help")).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("deploy"),
    });
    expect(await sluicegate(root, "constructor")).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/no command.*deploy/s),
    });
    expect((await sluicegate(root)).code).toBe(2);
  });

  test.each(["check", "token", "deploy"])("%s points to init outside a project", async (name) => {
    expect(await sluicegate(root, name)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("sluicegate init"),
    });
  });
});

describe("init", PATIENCE, () => {
  let bundle;

  /** One bundle serves every project, as only their policies and secrets differ. */
  async function serve(folder) {
    bundle ??= (async () => {
      const { folder: built } = await newProject("bundled", "--upstream", PUBLIC_URL);
      const { code, stderr } = await sluicegate(
        built,
        "deploy",
        "--dry-run",
        "--",
        "--outdir",
        "out",
      );
      expect(code, stderr).toBe(0);
      return join(built, "out");
    })();
    const out = await bundle;
    const policyModule = readdirSync(out).find((name) => name.endsWith(".toml"));
    const worker = {
      ...unstable_getMiniflareWorkerOptions(join(folder, "wrangler.toml")).workerOptions,
      modulesRoot: out,
      modules: [
        { type: "ESModule", path: join(out, "index.js") },
        { type: "Text", path: join(out, policyModule), contents: read(folder, "policy.toml") },
      ],
    };
    const workerd = await launchWorkerd({ workers: [worker] });
    onTestFinished(() => workerd.kill());
    return workerd.url;
  }

  test.each([
    ["http", "", "/", {}],
    ["mcp", "/tools/mcp", "/tools/mcp", {}],
    ["openai", "/v1", "/v1/chat/completions", { authorization: "Bearer real-key" }],
    ["anthropic", "", "/v1/messages", { "x-api-key": "real-key" }],
    ["gemini", "", "/v1beta/models/MODEL:generateContent", { "x-goog-api-key": "real-key" }],
  ])(
    "for %s, prints calls that are answered and then refused",
    async (protocol, base, url, headers) => {
      const upstream = await startUpstream((_request, response) => {
        response.setHeader("content-type", "application/json").end('{"from":"upstream"}');
      });
      onTestFinished(() => upstream.stop());
      const { folder, stdout } = await newProject(
        protocol,
        "--upstream",
        upstream.url + base,
        "--protocol",
        protocol,
      );
      edit(folder, ".dev.vars", (text) => text.replace("replace-me", "real-key"));
      expect(await sluicegate(folder, "check", "--strict")).toMatchObject({ code: 0, stderr: "" });

      const TOKEN = (await sluicegate(folder, "token")).stdout.trim();
      const origin = await serve(folder);
      const calls = /for call in .*/.exec(stdout)[0].replace("http://localhost:8787", origin);
      const answers = (await run(folder, "sh", ["-c", calls], { TOKEN })).stdout;

      const last = protocol === "mcp" ? "200" : "429";
      expect(captures(answers, /HTTP\/1.1 (\d+)/g)).toEqual([
        "200",
        "200",
        "200",
        "200",
        "200",
        last,
      ]);
      expect(answers.includes('"isError":true')).toBe(protocol === "mcp");
      expect(upstream.seen).toHaveLength(5);
      expect(upstream.seen[0]).toMatchObject({
        url,
        headers: { ...headers, "sluice-tenant": "acme" },
      });
      expect((await fetch(origin + url)).status).toBe(protocol === "http" ? 200 : 401);
    },
  );

  test("asks nothing in a pipe, keeps its secrets from git, and names no registry version", async () => {
    const { folder, stdout, stderr } = await newProject("my gate");
    expect(stderr).toBe("");
    expect(stdout).toContain(
      "Next:\n  cd 'my gate'\n  npm install\n  npm run -s check\n  npm run -s dev\n",
    );
    expect(read(folder, "policy.toml")).toMatch(
      /^#:schema \S+policy.schema.json\n.*url = "http:\/\/localhost:3000"/s,
    );
    expect(JSON.parse(read(folder, "package.json")).dependencies.sluicegate).toBe(
      "file:../sluicegate.tgz",
    );
    expect(statSync(join(folder, ".dev.vars")).mode & 0o777).toBe(0o600);
    const { stdout: files } = await run(folder, "sh", [
      "-c",
      "git init -q && git ls-files -o --exclude-standard",
    ]);
    expect(files).toBe(
      ".gitignore\npackage.json\npolicy.toml\nsrc/index.ts\nsrc/toml.d.ts\ntsconfig.json\nwrangler.toml\n",
    );
  });

  test.each([
    ["git+https://git.test/sluicegate.git#v1", "git+https://git.test/sluicegate.git#v1"],
    ["owner/sluicegate", "owner/sluicegate"],
    ["^0.1.0", "file:../node_modules/sluicegate"],
  ])("installed as %s, depends on %s", async (spec, expected) => {
    const before = read(root, "package.json");
    onTestFinished(() => write(root, { "package.json": before }));
    write(root, { "package.json": JSON.stringify({ dependencies: { sluicegate: spec } }) });
    const { folder } = await newProject(spec.replace(/\W/g, ""));
    expect(JSON.parse(read(folder, "package.json")).dependencies.sluicegate).toBe(expected);
  });

  test("leaves files alone, and says what each lacks", async () => {
    const files = {
      "package.json":
        '\ufeff{ "scripts": { "dev": "vite" }, "dependencies": { "sluicegate": "file:a.tgz", "wrangler": "^4" } }',
      "node_modules/wrangler/package.json":
        '{ "version": "4.999.0", "engines": { "node": ">=999.0.0" } }',
      ".gitignore": "node_modules",
      ".dev.vars": "OTHER=1",
      "src/index.ts": "export default {};",
    };
    write(join(root, "kept"), files);
    const { folder, stdout, stderr } = await newProject("kept");

    for (const [name, text] of Object.entries(files)) expect(read(folder, name)).toBe(text);
    expect(captures(stdout, /^Kept +kept\/(\S+):/gm)).toEqual([
      ".gitignore",
      ".dev.vars",
      "package.json",
      "src/index.ts",
    ]);
    expect(stdout).toContain(`
  npm install 'hono@^4.13.28'
  ${installWranglerCommand(process.versions.node)}
  npm pkg set scripts.start="wrangler dev" scripts.check="sluicegate check" scripts.token="sluicegate token" scripts.tail="sluicegate tail" scripts.deploy="sluicegate deploy"
  npm run -s check
  npx wrangler dev`);
    expect(stderr).toMatch(
      /git would commit your secrets.*lacks JWT_SECRET.*does not run the gate/s,
    );

    await run(root, "sh", ["-c", captures(stderr, /^ {2}(printf .*)/gm).join("\n")]);
    const again = await newProject("kept", "--protocol", "mcp");
    expect(again.stdout).not.toContain("Wrote");
    expect(again.stderr).not.toMatch(/git would commit/);
    expect(again.stderr).toContain("--protocol had no effect");
    expect(readDevSecrets(folder)).toEqual({
      OTHER: "1",
      JWT_SECRET: expect.stringMatching(/^\w{64}$/),
    });
  });

  test("sets up a wrangler.jsonc, which check and deploy then read", async () => {
    write(join(root, "jsonc"), {
      "wrangler.jsonc": `{
  "name": "mine", // as in the dashboard
  "main": "app/worker/main.ts",
  "compatibility_date": "2026-12-01",
  "vars": { "API_URL": "${PUBLIC_URL}" }
}`,
    });
    const { folder, stdout, stderr } = await newProject("jsonc");
    expect(stderr).toBe("");
    expect(stdout).toContain("Edited jsonc/wrangler.jsonc");
    expect(read(folder, "wrangler.jsonc")).toContain('"mine", // as in the dashboard');
    for (const name of ["wrangler.toml", "src"]) expect(existsSync(join(folder, name))).toBe(false);

    edit(folder, "policy.toml", (text) => text.replace("http://localhost:3000", "${API_URL}"));
    expect(await sluicegate(folder, "check", "--strict")).toMatchObject({ code: 0, stderr: "" });
    expect(await sluicegate(folder, "deploy", "--dry-run")).toMatchObject({ code: 0, stderr: "" });

    // Wrangler would prefer that file to a wrangler.toml in a folder below it.
    const inner = await newProject("jsonc/inner");
    expect(inner.stderr).toBe("");
    expect(JSON.parse(read(inner.folder, "wrangler.jsonc")).name).toBe("inner");
  });

  test("gives a known provider's address its protocol and prices", async () => {
    const { folder } = await newProject("known", "--upstream", "https://api.anthropic.com");
    expect(read(folder, "policy.toml")).toMatch(
      /^provider = "anthropic".*^protocol = "anthropic"/ms,
    );
  });

  test("goes on past files that it cannot make sense of", async () => {
    write(join(root, "junk"), { "package.json": "mine", "wrangler.toml": "mine" });
    const { stdout, stderr } = await newProject("junk");
    expect(stdout).toMatch(/Wrote +junk\/policy.toml.*Next:/s);
    expect(stderr).toMatch(/npm cannot read junk\/package.json.*junk\/wrangler.toml:1:\d+: /s);
  });

  test.each([
    [["--upstream", "localhost:3000"], /^--upstream: is not an HTTP address/],
    [["--upstream", "https://me:secret@a.test"], /^--upstream: may have no query or password/],
    [["--protocol", "grpc"], /^--protocol: must be http, mcp/],
    [
      ["--protocol", "mcp", "--upstream", "https://a.test/:id"],
      /named parameter.*Nothing was written/s,
    ],
    [["second"], /^Unexpected argument 'second'/],
  ])("writes nothing for %j", async (options, complaint) => {
    const { code, stderr } = await sluicegate(root, "init", "refused", ...options);
    expect(code).not.toBe(0);
    expect(stderr).toMatch(complaint);
    expect(existsSync(join(root, "refused"))).toBe(false);
  });
});

describe("check", () => {
  const FAULTY = `[auth]
default_plan = "gold"
jwt = { secret = "\${MISSING}", audience = "a" }
[plans.free.limits]
rate = { requests = "\${RATE}", brust = 2 }
[[routes]]
  path = "/*"
  upstream = "api"
[upstreams.api]
url = "https://a.test"`;

  test.each([
    ["clean", FAULTY],
    ["windows", `\ufeff${FAULTY.replaceAll("\n", "\r\n")}`],
  ])("places every error of a %s file, and shows no secret", async (name, policy) => {
    write(join(root, name), { "policy.toml": policy, ".dev.vars": "RATE=hush" });
    const { code, stdout, stderr } = await sluicegate(join(root, name), "check");
    expect({ code, stdout }).toEqual({ code: 1, stdout: "" });
    expect(captures(stderr, /^(policy.toml:\d+:\d+: error: \S+):/gm)).toEqual([
      "policy.toml:2:1: error: auth.default_plan",
      "policy.toml:3:9: error: auth.jwt.secret",
      "policy.toml:5:10: error: plans.free.limits.rate.requests",
      "policy.toml:5:32: error: plans.free.limits.rate.brust",
      "policy.toml:6:1: error: routes[0].name",
    ]);
    expect(stderr).not.toContain("hush");
  });

  test.each([
    ['[auth]\nsecret = "hush', /^odd.toml:2:\d+: error: [^\n]*\n$/],
    ["# to do\n", /^odd.toml:1:1: error: The policy is empty/],
    [Buffer.from("\ufeff[auth]", "utf16le"), /^odd.toml is not UTF-8/],
  ])("says why %j is not TOML", async (text, complaint) => {
    write(root, { "odd.toml": text });
    expect(await sluicegate(root, "check", "odd.toml")).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(complaint),
    });
  });

  test("warns, and fails for that only if strict", async () => {
    const { folder } = await newProject("warned", "--protocol", "openai");
    edit(folder, "policy.toml", (text) => text.replace(/^budget.*/m, ""));
    const { code, stdout, stderr } = await sluicegate(root, "check", "warned/policy.toml");
    expect(code).toBe(0);
    expect(stdout).toMatch(
      /^Plan free .*5 requests a minute.*Route llm: \/\*.*is valid, with 2 warnings.\n$/s,
    );
    expect(stderr).toMatch(
      /OPENAI_API_KEY is a placeholder.*\n.*:\d+:1: warning: routes\[0\]: .*no enforced budget/,
    );
    expect((await sluicegate(folder, "check", "--strict")).code).toBe(1);
  });

  test("takes a policy without upstreams only from a host app", async () => {
    const plans = 'auth.default_plan = "free"\nplans.free.limits.rate.requests = "1/s"\n';
    write(root, {
      "host.toml": plans,
      "routed.toml": `${plans}routes = [{ name = "all", path = "/*" }]`,
    });
    expect((await sluicegate(root, "check", "routed.toml")).code).toBe(1);
    for (const file of ["host.toml", "routed.toml"]) {
      expect(await sluicegate(root, "check", file, "--middleware", "--strict")).toMatchObject({
        code: 0,
        stdout: expect.stringContaining("Upstream app: the app's own handlers"),
      });
    }
  });
});

describe("deploy", PATIENCE, () => {
  const uploadsOf = (worker) => uploads.filter((upload) => upload.worker === worker);

  async function expectRefusal(folder, args, complaint, env) {
    const calls = cloudflare.seen.length;
    const { code, stderr } = await run(folder, process.execPath, [bin, "deploy", ...args], env);
    expect(stderr).toMatch(complaint);
    expect(code).not.toBe(0);
    expect(cloudflare.seen).toHaveLength(calls);
  }

  test("refuses this repository's demo upstream, as npm run deploy", async () => {
    const { code, stderr } = await run(".", "npm", ["run", "-s", "deploy", "--", "--dry-run"]);
    expect(code).toBe(1);
    expect(stderr).toMatch(
      /^policy.toml:\d+:1: error: upstreams.demo.url: .* is a demo or local address/,
    );
  });

  test("refuses development secrets, wherever they would go up", async () => {
    const { folder } = await newProject("secrets", "--upstream", PUBLIC_URL);
    await expectRefusal(
      folder,
      ["--", "--secrets-file", ".dev.vars"],
      /JWT_SECRET: has its development value/,
    );
    await expectRefusal(
      folder,
      ["--", "--var", "A:1", "ADMIN_TOKEN:x"],
      /ADMIN_TOKEN: is a development secret/,
    );
    edit(folder, "wrangler.toml", (text) => `${text}\n[vars]\nJWT_SECRET = "x"`);
    await expectRefusal(folder, [], /^wrangler.toml: error: JWT_SECRET: is a development secret/);
    edit(folder, "policy.toml", (text) => text.replace("${JWT_SECRET}", "dev"));
    await expectRefusal(folder, [], /error: auth.jwt.secret: is a development secret/);
  });

  test("refuses what cannot work once deployed", async () => {
    const { folder } = await newProject("doomed", "--upstream", "http://203.0.113.7");
    edit(folder, "policy.toml", (text) => `${text}jobs = "always"\n`);
    await expectRefusal(
      folder,
      ["--dry-run", "--", "--compatibility-date", "2025-11-16"],
      /is an IP address.*no job can run.*because of 2 errors/s,
    );
  });

  test("refuses to deploy other than what it checked, or what was meant", async () => {
    const { folder } = await newProject("meant", "--upstream", PUBLIC_URL);
    edit(folder, "wrangler.toml", (text) => `${text}\n[env.bare]`);
    await expectRefusal(folder, ["--env", "stagin"], /no environment "stagin". Use bare/);
    await expectRefusal(folder, [], /env.bare.durable_objects.bindings: lacks TENANT/, {
      CLOUDFLARE_ENV: "bare",
    });
    await expectRefusal(folder, ["--", "-e", "bare"], /^Put --env before the --/);
    await expectRefusal(folder, [], /^npm took --dry-run/, { npm_config_dry_run: "true" });
    await expectRefusal(
      folder,
      ["--", "--var", 'POLICY:{"plan":1}'],
      /^POLICY: error: plan: is not a known key/,
    );
  });

  test.each([
    ["unborn", undefined, ["JWT_SECRET", "OPENAI_API_KEY"]],
    ["half-set", ["JWT_SECRET"], ["OPENAI_API_KEY"]],
  ])("names the secrets that a Worker lacks: %s", async (name, secrets, missing) => {
    const { folder } = await newProject(name, "--upstream", PUBLIC_URL, "--protocol", "openai");
    workers.set(name, secrets);
    const { code, stderr } = await run(folder, process.execPath, [bin, "deploy"], {
      WRANGLER_LOG: "error",
    });
    expect(code).toBe(1);
    expect(captures(stderr, /^ {2}npx wrangler secret put (.*)/gm)).toEqual(missing);
    expect(stderr.includes("does not exist yet")).toBe(secrets === undefined);
    expect(uploadsOf(name)).toEqual([]);
  });

  test("uploads once they are set, and without the development secrets", async () => {
    const { folder } = await newProject("live", "--upstream", PUBLIC_URL);
    workers.set("live", ["JWT_SECRET", "KEY_SECRET"]);
    const { code, stdout, stderr } = await sluicegate(folder, "deploy");
    expect(code, stderr).toBe(0);
    expect(captures(stdout, /^Without (\w+)/gm)).toEqual([
      "ADMIN_TOKEN",
      "BILLING_TOKEN",
      "METRICS_TOKEN",
      "SERVICE_TOKEN",
    ]);
    const [{ body }] = uploadsOf("live");
    expect(body).toContain(PUBLIC_URL);
    expect(body).not.toContain(readDevSecrets(folder).JWT_SECRET);
  });

  test("stops if the secrets cannot be listed", async () => {
    const { folder } = await newProject("locked", "--upstream", PUBLIC_URL);
    workers.set("locked", 403);
    const { code, stderr } = await sluicegate(folder, "deploy");
    expect(code).toBe(1);
    expect(stderr).toMatch(/Invalid access token.*wrangler login/s);
    expect(uploadsOf("locked")).toEqual([]);
  });

  test("takes the guide's settings: a dry run of staging asks nothing of Cloudflare", async () => {
    const { folder } = await newProject("guided");
    const [domain, staging, limits] = captures(
      readFileSync("docs/operations/deploy.md", "utf8"),
      /^```ini\n(.*?)^```/gms,
    );
    edit(folder, "wrangler.toml", (text) => [domain, text, staging, limits].join("\n"));
    edit(folder, "policy.toml", (text) => text.replace("http://localhost:3000", "${API_URL}"));
    edit(folder, ".dev.vars", (text) => `${text}API_URL=http://localhost:3000`);

    const calls = cloudflare.seen.length;
    const { code, stdout, stderr } = await sluicegate(
      folder,
      "deploy",
      "--env",
      "staging",
      "--dry-run",
    );
    expect(code, stderr).toBe(0);
    expect(captures(stdout, /^ {2}(npx .*)/gm)).toEqual([
      "npx wrangler secret put JWT_SECRET --env staging",
    ]);
    expect(stdout).toMatch(/env.MONITOR.*staging-origin.*--dry-run: exiting now/s);
    expect(stderr).not.toContain("WARNING");
    expect(cloudflare.seen).toHaveLength(calls);
  });

  test("passes wrangler's failure on", async () => {
    const { folder } = await newProject("broken", "--upstream", PUBLIC_URL);
    rmSync(join(folder, "src/index.ts"));
    expect(await sluicegate(folder, "deploy", "--dry-run")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("entry-point"),
    });
  });
});
