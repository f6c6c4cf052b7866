import {
  findInstalled,
  installWranglerCommand,
  isAtLeast,
  OLDEST_WRANGLER,
  readManifest,
  runsOnNode,
  wranglerRangeFor,
  type Manifest,
} from "../project/packages.ts";
import { indent, shellWord } from "../words.ts";
import { CALLS_PER_MINUTE } from "./policy-template.ts";
import type { Target } from "./starters.ts";
import { HONO_RANGE, SCRIPTS } from "./templates.ts";

const GATEWAY_URL = "http://localhost:8787";

export interface Setting {
  /** As the user wrote it. */
  readonly dir: string;
  /** Where npm finds Sluicegate. */
  readonly source: string;
  /** Absent if the policy is the user's own. */
  readonly target: Target | undefined;
}

function installCommands({ dir, source }: Setting, manifest?: Manifest): string[] {
  const listed = { ...manifest?.dependencies, ...manifest?.devDependencies };
  const unlisted = [
    ...("hono" in listed ? [] : [`hono@${HONO_RANGE}`]),
    ...("sluicegate" in listed ? [] : [source]),
  ];
  const wrangler = findInstalled("wrangler", dir);
  const isWranglerFit =
    listed.wrangler === wranglerRangeFor(process.versions.node) ||
    ("wrangler" in listed &&
      wrangler !== undefined &&
      isAtLeast(wrangler.version, OLDEST_WRANGLER) &&
      runsOnNode(wrangler, process.versions.node));
  const commands = [
    ...(unlisted.length > 0 ? [`npm install ${unlisted.map(shellWord).join(" ")}`] : []),
    ...(isWranglerFit ? [] : [installWranglerCommand(process.versions.node)]),
  ];
  return commands.length > 0 ? commands : ["npm install"];
}

/** Gives an existing package.json each script whose name is still free. */
function scriptCommands(scripts: Manifest["scripts"]): string[] {
  const missing = Object.entries(SCRIPTS).filter(([name]) => !(name in scripts));
  const settings = missing.map(([name, command]) => `scripts.${name}="${command}"`);
  return missing.length > 0 ? [`npm pkg set ${settings.join(" ")}`] : [];
}

function trial({ call, protocol }: Target, tokenCommand: string): string[] {
  const curl = [
    `curl -i ${shellWord(GATEWAY_URL + call.path)} -H "Authorization: Bearer $TOKEN"`,
    ...(call.headers ?? []).map((header) => `-H ${shellWord(header)}`),
    ...(call.body ? [`-d ${shellWord(JSON.stringify(call.body))}`] : []),
  ].join(" ");
  const refusal = protocol === "mcp" ? "a result with isError that names the wait" : "429";
  const blank = /TOOL|MODEL/.exec(JSON.stringify(call))?.[0];
  const calls = Array.from({ length: CALLS_PER_MINUTE + 1 }, (_, index) => index + 1);
  return [
    "",
    `Then, in another terminal in that folder${blank ? `, with one of yours for ${blank}` : ""}:`,
    indent(`TOKEN=$(${tokenCommand})`),
    indent(`for call in ${calls.join(" ")}; do ${curl}; done`),
    `Your server answers ${CALLS_PER_MINUTE} calls a minute, and the next gets ${refusal}.`,
  ];
}

/** The commands that lead from the written files to a first refusal. */
export function nextSteps(setting: Setting): string[] {
  const { dir, target } = setting;
  const manifest = readManifest(dir);
  const scripts = manifest?.scripts ?? {};
  const command = (name: keyof typeof SCRIPTS): string =>
    (scripts[name] ?? SCRIPTS[name]) === SCRIPTS[name]
      ? `npm run -s ${name}`
      : `npx ${SCRIPTS[name]}`;
  const commands = [
    ...(dir === "." ? [] : [`cd ${shellWord(dir)}`]),
    ...installCommands(setting, manifest),
    ...scriptCommands(scripts),
    command("check"),
    command("dev"),
  ];
  return ["Next:", ...commands.map(indent), ...(target ? trial(target, command("token")) : [])];
}
