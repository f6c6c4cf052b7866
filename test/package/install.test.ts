import {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
} from "node:fs";
import { appendFile, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { startUpstream } from "../support/upstream.ts";
import { commitRepository, packTarball, run, startDev } from "./project.ts";

const read = (...path) => readFileSync(join(...path), "utf8");
const { devDependencies } = JSON.parse(read("package.json"));
const TYPE_TOOLS = ["typescript", "@cloudflare/workers-types"]
  .map((name) => `${name}@${devDependencies[name]}`)
  .join(" ");
const TSC = "node ../node_modules/typescript/bin/tsc";

const scratch = mkdtempSync(join(tmpdir(), "sluicegate-package-"));
const upstream = await startUpstream((request, response) =>
  response.end(`Hello, ${request.headers["sluice-tenant"]}`),
);

/** Installs the package in an empty folder, runs `init`, and then the npm commands that it prints. */
async function setUp(name, source) {
  const folder = join(scratch, name);
  mkdirSync(folder);
  await run(folder, `npm init --yes && npm install --save-exact '${await source}' ${TYPE_TOOLS}`);
  const printed = await run(folder, `npx --no sluicegate init --upstream ${upstream.url}`);
  for (const [line] of printed.matchAll(/npm (?:install|pkg set).*/g)) await run(folder, line);
  await writeFile(
    join(folder, "tsconfig.init.json"),
    '{ "extends": "./tsconfig.json", "exclude": ["host"] }',
  );
  cpSync("test/package/host", join(folder, "host"), { recursive: true });
  return folder;
}

// Both start now, so that the tarball is tested while npm builds the clone.
const projects = {
  tarball: setUp("tarball", packTarball(scratch)),
  "git URL": setUp("git", commitRepository(scratch)),
};
const settled = Promise.allSettled(Object.values(projects));

afterAll(async () => {
  upstream.stop();
  await settled;
  rmSync(scratch, { recursive: true });
});

async function answersOf(count, url, headers) {
  const answers = [];
  while (answers.length < count) {
    const response = await fetch(url, { headers });
    answers.push(`${response.status} ${await response.text()}`);
  }
  return answers;
}

describe.for(Object.keys(projects))("installed from a %s", (source) => {
  let folder;
  let host;
  beforeAll(async () => {
    folder = await projects[source];
    host = join(folder, "host");
  });

  test("it has what its manifest names, and no secret, source or second hono", () => {
    const installed = join(folder, "node_modules/sluicegate");
    const { exports, bin } = JSON.parse(read(installed, "package.json"));
    const named = JSON.stringify([exports, bin]).match(/dist\/[^"]+/g);
    expect(named.filter((file) => !existsSync(join(installed, file)))).toEqual([]);
    expect(readdirSync(installed).sort()).toEqual([
      "CHANGELOG.md",
      "LICENSE",
      "README.md",
      "SECURITY.md",
      "dist",
      "docs",
      "examples",
      "monitoring",
      "package.json",
    ]);
  });

  test("init makes a front door that passes check, and gives 200 and then 429", async () => {
    expect(await run(folder, "npm run -s check")).toContain(upstream.url);
    const [, schema] = /^#:schema (.+)/m.exec(read(folder, "policy.toml"));
    expect(JSON.parse(read(folder, schema)).properties).toHaveProperty("routes");

    const token = await run(folder, "npm run -s token -- --tenant acme");
    const url = await startDev(folder);
    const before = upstream.seen.length;
    const answers = await answersOf(8, url, { authorization: `Bearer ${token.trim()}` });
    expect(answers[0]).toBe("200 Hello, acme");
    expect(answers.at(-1)).toMatch(/^429 .*"rate_limited"/);
    expect(answers.filter((it) => it.startsWith("200"))).toHaveLength(
      upstream.seen.length - before,
    );
    expect(await (await fetch(`${url}/_sluice/console`)).text()).toContain("<title>Sluicegate");
  });

  test("what init writes passes tsc", async () => {
    expect(await run(folder, "npx --no -- tsc -p tsconfig.init.json")).toBe("");
  });

  test("the middleware and acquire give 200 and then 429, and the client waits that out", async () => {
    const url = await startDev(host);
    const refusal = expect.stringMatching(/^429 .*rate_limited/);
    expect(await answersOf(3, `${url}/hello?tenant=acme`)).toEqual([
      "200 Hello, acme",
      "200 Hello, acme",
      refusal,
    ]);
    // With one slot, the second passes only if `await using` gave the first one's back.
    expect(await answersOf(3, `${url}/work`)).toEqual(["200 queue", "200 queue", refusal]);

    const script = `import { createFetch } from "sluicegate/client";
      const paced = createFetch({ onRetry: ({ response }) => console.log(response.status) });
      const call = async () => console.log((await paced("${url}/paced?tenant=node")).status);
      await Promise.all([call(), call()]);`;
    await writeFile(join(host, "caller.mjs"), script);
    const statuses = (await run(host, "node caller.mjs")).trim().split("\n");
    expect(statuses.sort()).toEqual(["200", "200", "429"]);
  });

  test.for(["workers-types", "browser"])("tsc passes with tsconfig.%s.json", async (name) => {
    expect(await run(host, `${TSC} -p tsconfig.${name}.json`)).toBe("");
  });
});

// Once only, as it is slow, and both sources have the same declarations.
test("tsc passes with what wrangler types writes", async () => {
  const host = join(await projects.tarball, "host");
  await run(host, "npx --no -- wrangler types");
  expect(await run(host, `${TSC} --skipLibCheck`)).toBe("");

  // That file names each class as a type too, so a host that checks it must export those.
  const aliases = ["Tenant", "Upstream", "Jobs", "Runner", "Monitor"].map(
    (name) => `export type ${name}Object = InstanceType<typeof ${name}Object>;\n`,
  );
  await appendFile(join(host, "src/index.ts"), aliases.join(""));
  expect(await run(host, TSC)).toBe("");
});
