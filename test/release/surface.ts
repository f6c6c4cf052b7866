// All that users may have come to rely on by name, as lines of text.
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { promisify } from "node:util";
import { buildSync } from "esbuild";
import { API, SymbolFlags } from "typescript/async";
import manifest from "../../package.json" with { type: "json" };
import { allEndpoints } from "../../src/gateway/api/endpoints.ts";
import { METRICS } from "../../src/core/metrics/catalog.ts";
import { STREAM_FAILURES } from "../../src/core/streams/failure.ts";
import { CLI_BUILD } from "../../tools/scripts/lib/cli-build.ts";
import { captures } from "../support/pages.ts";
import { jobCodes, policyEntries, refusalCodes } from "../support/vocabulary.ts";

export const SURFACE_FILE = "test/release/surface.txt";

export const frozenSurface = () =>
  readFileSync(SURFACE_FILE, "utf8").split(/\r?\n/).filter(Boolean);

/** The members of a type, less those that it has from `Error` and the like. */
async function membersOf(checker, symbol) {
  if (!(symbol.flags & (SymbolFlags.Class | SymbolFlags.Interface | SymbolFlags.TypeAlias)))
    return [];
  const members = await checker.getPropertiesOfType(await checker.getDeclaredTypeOfSymbol(symbol));
  return members
    .filter(({ declarations }) => declarations.some(({ path }) => !path.includes("/node_modules/")))
    .map(({ name }) => name.replace(/^__@(\w+)@\d+$/, "[Symbol.$1]"));
}

async function* exportsOf({ program, checker }, entry, source) {
  const module = await checker.getSymbolAtLocation(await program.getSourceFile(source));
  for (const exported of await checker.getExportsOfModule(module)) {
    const symbol =
      exported.flags & SymbolFlags.Alias ? await checker.getAliasedSymbol(exported) : exported;
    const line = `export ${entry} ${symbol.flags & SymbolFlags.Value ? "value" : "type"} ${exported.name}`;
    yield line;
    for (const member of await membersOf(checker, symbol)) yield `${line}.${member}`;
  }
}

async function packageExports() {
  const compiler = new API();
  try {
    const config = resolve("tsconfig.build.json");
    const snapshot = await compiler.createSnapshot({ openProjects: [config] });
    const project = snapshot.getConfiguredProject(config);
    const lines = Object.keys(manifest.bin).map((name) => `bin ${name}`);
    for (const [path, { types }] of Object.entries(manifest.exports)) {
      const entry = path.replace(".", manifest.name);
      lines.push(`export ${entry}`);
      if (!types) continue;
      const source = resolve(types.replace(/^\.\/dist\/types\/(.*)\.d\.ts$/, "$1.ts"));
      for await (const line of exportsOf(project, entry, source)) lines.push(line);
    }
    return lines;
  } finally {
    await compiler.close();
  }
}

// Bundled, it starts several times faster than from source.
const CLI = "node_modules/.cache/sluicegate/cli.mjs";
buildSync({
  entryPoints: ["cli/main.ts"],
  outfile: CLI,
  ...CLI_BUILD,
});

export const runCli = (...args) => promisify(execFile)(process.execPath, [CLI, ...args]);

/** The options that a help text lists, each as `--name` or `--name VALUE`. */
const optionsIn = (help) =>
  captures(help, /^ {2}(?:-\w, )?(--\w[\w-]*(?: [A-Z]+)?)/gm).map((it) =>
    it.replace(/ .*/, " VALUE"),
  );

async function commandLine() {
  const { stdout: help } = await runCli("--help");
  const commands = captures(help, /^ {2}([a-z]+) /gm).map(async (command) => {
    const { stdout } = await runCli(command, "--help");
    return [command, ...optionsIn(stdout).map((option) => `${command} ${option}`)];
  });
  return [...optionsIn(help), ...(await Promise.all(commands)).flat()].map((it) => `cli ${it}`);
}

const policyKeys = () =>
  policyEntries().map(
    ({ path, choice }) =>
      `policy ${path.join(".")}${choice === undefined ? "" : ` = ${JSON.stringify(choice)}`}`,
  );

const ownRoutes = () =>
  allEndpoints().map(({ method, path, access }) => `route /_sluice${path} ${method} ${access}`);

const metrics = () =>
  METRICS.flatMap(({ name, type, labels, bounds }) => [
    `metric ${name} ${type}`,
    ...labels.map((label) => `metric ${name} label ${label}`),
    // Stored counts go by position, so these are frozen together.
    ...(bounds ? [`metric ${name} bounds ${bounds.join(" ")}`] : []),
  ]);

const errorCodes = () => [
  ...refusalCodes().map(({ code, status }) => `error refusal ${code} ${status}`),
  ...Object.keys(STREAM_FAILURES).map((code) => `error stream ${code}`),
  ...jobCodes().map((code) => `error job ${code}`),
];

export async function currentSurface() {
  const [exported, commands] = await Promise.all([packageExports(), commandLine()]);
  return [
    ...new Set([exported, commands, policyKeys(), ownRoutes(), metrics(), errorCodes()].flat()),
  ];
}
