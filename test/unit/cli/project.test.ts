import { execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parse } from "smol-toml";
import { describe, expect, onTestFinished, test } from "vitest";
import { unstable_getVarsForDev } from "wrangler";
import { isIgnored } from "../../../cli/init/ignored.ts";
import { aimAt, protocolAt } from "../../../cli/init/starters.ts";
import { HONO_RANGE, projectName, SCRIPTS, wranglerTemplate } from "../../../cli/init/templates.ts";
import { readDevSecrets } from "../../../cli/project/dev-secrets.ts";
import {
  findInstalled,
  installWranglerCommand,
  OLDEST_WRANGLER,
  runsOnNode,
} from "../../../cli/project/packages.ts";
import { readConfig } from "../../../cli/project/worker.ts";
import { shellWord } from "../../../cli/words.ts";
import { captures } from "../../support/pages.ts";

function folderWith(files) {
  const folder = mkdtempSync(join(tmpdir(), "sluicegate-project-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);
  return folder;
}

describe("development secrets are what wrangler reads", () => {
  const ODD = `A=plain
# B=commented
export C = spaced out  # note
D="two\\nlines # kept"
E='raw\\n$A'
F="first
second"
G=a#b
H: colon
I=
J=\`it's "both"\`
K={"a":"b"}
L="open
M=base64==
N="a" and "b"
A=again`;

  test.each([
    ["odd lines", { ".dev.vars": ODD }],
    ["a BOM and CRLF", { ".dev.vars": `\ufeff${ODD.replaceAll("\n", "\r\n")}` }],
    [
      "an environment's own file",
      { ".dev.vars": "A=1\nB=1", ".dev.vars.staging": "A=2" },
      "staging",
    ],
    ["an environment without one", { ".dev.vars": "A=1", ".env": "B=2" }, "staging"],
    [
      "layers of .env",
      { ".env": "A=1\nB=1\nC=${A}-$B-${Z:-z}-\\$A", ".env.local": "B=2", ".env.staging": "A=3" },
      "staging",
    ],
  ])("%s", (_name, files, env) => {
    const folder = folderWith(files);
    const theirs = unstable_getVarsForDev(join(folder, "wrangler.toml"), undefined, {}, env, true);
    const values = Object.entries(theirs).map(([name, { value }]) => [name, value]);
    expect(values).not.toEqual([]);
    expect(readDevSecrets(folder, env)).toEqual(Object.fromEntries(values));
  });
});

describe("wrangler.jsonc", () => {
  const read = (text) => readConfig(join(folderWith({ "wrangler.jsonc": text }), "wrangler.jsonc"));

  test("may have comments and trailing commas, and keeps them in strings", () => {
    const vars =
      '{ // one\n "url": "https://a/*b*/", /* "two" */ "list": ["\\",]", 2, ], // three\n}';
    expect(read(`{ "vars": ${vars} }`).vars).toEqual({ url: "https://a/*b*/", list: ['",]', 2] });
  });

  test("is refused with the line of a mistake, and none of its text", () => {
    expect(read('{\n"vars": {\n"KEY": secret } }')).toMatch(
      /jsonc is not valid JSON. Repair it at line 3.$/,
    );
  });
});

test.each([
  "",
  "node_modules\r\n.dev.vars\r\n",
  ".dev.vars*",
  "/.dev.vars  ",
  "**/.dev.*",
  "*.vars",
  "# .dev.vars",
  ".dev.vars/",
  ".dev.vars.*",
  "app/.dev.vars",
  " .dev.vars",
  ".*\n!.dev.vars",
  "!.dev.vars\n.*",
])("git agrees on whether %j ignores .dev.vars", (gitignore) => {
  const cwd = folderWith({ ".gitignore": gitignore, ".dev.vars": "" });
  execFileSync("git", ["init", "--quiet"], { cwd });
  const args = ["-c", "core.excludesFile=", "check-ignore", "--quiet", ".dev.vars"];
  expect(isIgnored(gitignore, ".dev.vars")).toBe(spawnSync("git", args, { cwd }).status === 0);
});

describe("a new project", () => {
  test("has the repository's wrangler.toml, without its build", () => {
    const { build: _build, alias: _alias, ...own } = parse(readFileSync("wrangler.toml", "utf8"));
    expect(parse(wranglerTemplate("sluicegate"))).toEqual(own);
  });

  test("asks for the versions that are tested here, and a wrangler that runs on the oldest Node", () => {
    const wrangler = findInstalled("wrangler", ".");
    expect(OLDEST_WRANGLER).toBe(wrangler.version);
    expect(HONO_RANGE).toBe(`^${findInstalled("hono", ".").version}`);
    expect(runsOnNode(wrangler, "20.19.0")).toBe(true);
  });

  test.each([
    ["20.20.2", false],
    ["22.9.0", false],
    ["22.19.0", true],
    ["100.0.0", true],
  ])("knows whether Node %s can run a wrangler that needs 22.19", (node, runs) => {
    expect(runsOnNode({ engines: { node: ">=22.19.0" } }, node)).toBe(runs);
  });

  test.each([
    ["20.19.0", "--save-exact wrangler@4.86.0"],
    ["22.18.0", "--save-exact wrangler@4.86.0"],
    ["22.19.0", "'wrangler@^4.173.1'"],
    ["26.0.0", "'wrangler@^4.173.1'"],
  ])("on Node %s installs %s", (node, words) => {
    expect(installWranglerCommand(node)).toBe(`npm install --save-dev ${words}`);
  });

  test.each([
    ["https://api.openai.com", "openai"],
    ["https://api.anthropic.com/v1", "anthropic"],
    ["https://generativelanguage.googleapis.com", "gemini"],
    ["https://api.groq.com/openai/v1", "openai"],
    ["https://www.googleapis.com/books/v1", "http"],
    ["https://a.test/v1", "http"],
  ])("takes %s to speak %s", (url, protocol) => expect(protocolAt(url)).toBe(protocol));

  test("has each npm script that the manual's users are told to run", () => {
    const pages = readdirSync("docs", { recursive: true }).filter((page) =>
      /^(?!internals).*\.md$/.test(page),
    );
    const text = pages.map((page) => readFileSync(join("docs", page), "utf8")).join("\n");
    const named = new Set(captures(text, /npm (?:run (?:-s )?|(?=start))([\w:]+)/g));
    // The console's page says that the demo is the repository's.
    expect([...named].filter((name) => !(name in SCRIPTS))).toEqual(["demo"]);
  });

  test.each([
    ["My Café_2", "my-cafe-2"],
    ["шлюз", "gateway"],
    ["sluicegate", "gateway"],
    [`${"a".repeat(49)} b`, "a".repeat(49)],
  ])("in the folder %s is named %s", (folder, name) => expect(projectName(folder)).toBe(name));

  test.each([
    ["http", "https://a.test/v1/", "https://a.test/v1", "/"],
    ["mcp", "https://a.test/", "https://a.test", "/mcp"],
    ["mcp", "https://a.test/tools/mcp", "https://a.test", "/tools/mcp"],
    ["openai", "https://a.test/api/v1", "https://a.test/api", "/v1/chat/completions"],
    ["anthropic", "https://a.test/v1/messages", "https://a.test", "/v1/messages"],
  ])("for %s at %s doubles no part of the path", (protocol, upstream, url, path) => {
    expect(aimAt(upstream, protocol)).toMatchObject({ url, call: { path } });
  });
});

test.each(["plain", "", 'it\'s $HOME `id` "x" *', "a\\b"])("a shell reads back %j", (text) => {
  expect(execFileSync("sh", ["-c", `printf %s ${shellWord(text)}`], { encoding: "utf8" })).toBe(
    text,
  );
});
