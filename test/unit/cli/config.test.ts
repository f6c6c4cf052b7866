import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { unstable_readConfig } from "wrangler";
import { findSetupIssues } from "../../../cli/check/setup.ts";
import { amendConfig } from "../../../cli/init/config.ts";
import { wranglerTemplate } from "../../../cli/init/templates.ts";
import { OBJECTS, readConfig, readWorker } from "../../../cli/project/worker.ts";

const WITH_JOBS = { routes: [{ jobs: "always" }] };
const CLASSES = Object.values(OBJECTS);

function fileWith(name, text) {
  const folder = mkdtempSync(join(tmpdir(), "sluicegate-config-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, name), text);
  return join(folder, name);
}

const issuesOf = (file, policy, env) =>
  findSetupIssues(readWorker(file, dirname(file), env), policy);

function isSubsequence(before, after) {
  let from = 0;
  return before.split("").every((character) => (from = after.indexOf(character, from) + 1) > 0);
}

describe("init amends a configuration", () => {
  const JSONC = `// Mine
{
\t"name": "mine", /* short */
\t"compatibility_date": "2024-10-01",
\t"compatibility_flags": ["nodejs_compat"],
\t"rules": [{ "type": "Text", "globs": ["**/*.md"] }],
\t"durable_objects": {
\t\t"bindings": [
\t\t\t{ "name": "ROOM", "class_name": "Room" } // chat, mostly
\t\t]
\t},
\t"migrations": [{ "tag": "v2", "new_classes": ["Room"] },],
\t"env": { "staging": { "compatibility_flags": [] } } // last
\t// "vars": {},
}
`;
  const TOML = `# Mine
name = "mine"
compatibility_date = "2024-10-01"
compatibility_flags = [
  "nodejs_compat" # chat, mostly
]
durable_objects.bindings = [{ name = "ROOM", class_name = "Room" }]

[[rules]]
type = "Text"
globs = ["**/*.md"]

[[migrations]]
tag = "v2"
new_classes = ["Room"]

[env.staging]
compatibility_flags = [] # last`;

  test.each([
    ["wrangler.jsonc", "LF", JSONC],
    ["wrangler.jsonc", "CRLF", JSONC.replaceAll("\n", "\r\n")],
    ["wrangler.toml", "LF", TOML],
    ["wrangler.toml", "CRLF", TOML.replaceAll("\n", "\r\n")],
  ])("%s with %s keeps all that it had, and is amended once", (name, ends, before) => {
    const file = fileWith(name, before);
    amendConfig(file);
    const after = readFileSync(file, "utf8");
    expect(isSubsequence(before, after)).toBe(true);
    expect(after).toMatch(/("Room" }|"nodejs_compat"), (\/\/|#) chat, mostly/);
    expect(/(?<!\r)\n/.test(after)).toBe(ends === "LF");
    for (const env of [undefined, "staging"]) expect(issuesOf(file, WITH_JOBS, env)).toEqual([]);

    const theirs = unstable_readConfig({ config: file }, { hideWarnings: true });
    expect(theirs).toMatchObject({
      compatibility_date: "2024-10-01",
      rules: [{ globs: ["**/*.md", "**/policy.toml"] }],
      migrations: [{ tag: "v2" }, { tag: "v3", new_sqlite_classes: CLASSES }],
    });
    expect(theirs.durable_objects.bindings.map((it) => it.class_name)).toEqual([
      "Room",
      ...CLASSES,
    ]);
    expect(amendConfig(file)).toEqual([]);
  });

  test.each(["{}", '{"name":"a"}', '{\n    "name": "a"\n}\n'])("%j stays plain JSON", (text) => {
    const file = fileWith("wrangler.json", text);
    amendConfig(file);
    expect(JSON.parse(readFileSync(file, "utf8")).main).toBe("src/index.ts");
    expect(issuesOf(file, WITH_JOBS)).toEqual([]);
  });

  test.each([
    ["wrangler.json", '{ "exports": { "Room": { "type": "durable-object" } } }'],
    ["wrangler.toml", '[exports.Room]\ntype = "durable-object"'],
  ])("%s gets no migration if it has classes in exports", (name, text) => {
    const file = fileWith(name, text);
    amendConfig(file);
    const { exports, migrations } = readConfig(file);
    expect([Object.keys(exports), migrations]).toEqual([["Room", ...CLASSES], undefined]);
  });

  test("never into one that is broken", () => {
    const file = fileWith("wrangler.toml", "durable_objects = {}");
    amendConfig(file);
    expect(issuesOf(file, {})).toEqual([expect.stringContaining("lacks TENANT")]);
  });

  test.each([
    ["wrangler.toml", Buffer.from(wranglerTemplate("mine"))],
    ["wrangler.toml", Buffer.from("# café", "latin1")],
    ["wrangler.jsonc", Buffer.from('{ "name": ')],
    ["wrangler.jsonc", Buffer.from('{ "pages_build_output_dir": "out" }')],
  ])("unless it needs nothing, or could be harmed: %s %#", (name, bytes) => {
    const file = fileWith(name, bytes);
    expect(amendConfig(file)).toEqual([]);
    expect(readFileSync(file)).toEqual(bytes);
  });
});

describe("the setup", () => {
  const SIGNAL = "enable_request_signal";

  test.each([
    ["2026-11-17", [], WITH_JOBS, []],
    ["2026-11-16", [], {}, [/add "enable_request_signal"/]],
    ["2026-11-17", ["disable_request_signal"], {}, [/remove "disable_request_signal"/]],
    ["2025-11-17", [SIGNAL], WITH_JOBS, []],
    ["2025-11-16", [SIGNAL], WITH_JOBS, [/to 2025-11-17.*no job can run/]],
    ["2025-11-16", [SIGNAL, "enable_ctx_exports"], WITH_JOBS, []],
    ["2025-11-16", [SIGNAL], { routes: [{ jobs: false }, null] }, []],
    ["2024-11-10", [SIGNAL], {}, [/to 2024-11-11/]],
    ["2024-04-03", [SIGNAL, "cache_option_enabled"], {}, []],
    ["2024-04-02", [SIGNAL, "cache_option_enabled"], {}, [/too old/]],
    [undefined, [SIGNAL], {}, [/^compatibility_date: is missing/]],
  ])("at %s with %j, for %j", (compatibility_date, compatibility_flags, policy, complaints) => {
    const bindings = Object.keys(OBJECTS).map((name) => ({ name }));
    const config = { compatibility_date, compatibility_flags, durable_objects: { bindings } };
    expect(issuesOf(fileWith("wrangler.json", JSON.stringify(config)), policy)).toEqual(
      complaints.map((it) => expect.stringMatching(it)),
    );
  });

  test("needs classes that have SQLite", () => {
    const file = fileWith("wrangler.toml", wranglerTemplate("a").replace("new_sqlite_", "new_"));
    expect(issuesOf(file, {})).toEqual([expect.stringContaining("use new_sqlite_classes")]);
  });
});
