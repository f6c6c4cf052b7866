import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { basename, join } from "node:path";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { temporaryFolder } from "../scripts/lib/command.ts";
import { LOOPBACK } from "../scripts/lib/loopback.ts";
import { bundle, workerOptionsOf, type Program } from "./bundle.ts";
import { cpuMsOf, MEMORY_FOLDER, type Runtime } from "./runtime.ts";

/** The binary that Miniflare runs. */
const { default: WORKERD } = createRequire(import.meta.url)("workerd") as { default: string };
const CONTROL_FD = 3;

type Objects = Record<string, { readonly className: string }>;

const quote = (text: string): string => JSON.stringify(text);

/** workerd's own configuration for one Worker, which can reach nothing but loopback. */
function configOf(program: Program, vars: Record<string, string>): string {
  const options = workerOptionsOf(program);
  const objects = Object.entries((options.durableObjects ?? {}) as Objects);
  const modules = bundle(program).modules.map(({ type, path }) => {
    const name = quote(basename(path));
    return `(name = ${name}, ${type === "Text" ? "text" : "esModule"} = embed ${name})`;
  });
  const bindings = [
    ...Object.entries(vars).map(([name, text]) => `(name = "${name}", text = ${quote(text)})`),
    ...objects.map(
      ([name, it]) => `(name = "${name}", durableObjectNamespace = "${it.className}")`,
    ),
  ];
  const namespaces = objects.map(
    ([name, it]) => `(className = "${it.className}", uniqueKey = "${name}", enableSql = true)`,
  );
  return `using Workerd = import "/workerd/workerd.capnp";
    const config :Workerd.Config = (
      services = [
        (name = "worker", worker = (
          modules = [${modules.join()}],
          compatibilityDate = ${JSON.stringify(options.compatibilityDate)},
          compatibilityFlags = ${JSON.stringify(options.compatibilityFlags)},
          bindings = [${bindings.join()}],
          durableObjectNamespaces = [${namespaces.join()}],
          durableObjectStorage = (localDisk = "storage"))),
        (name = "storage", disk = (writable = true)),
        (name = "internet", network = (allow = ["${LOOPBACK}/32"])),
      ],
      sockets = [(name = "http", address = "${LOOPBACK}:0", http = (), service = "worker")],
    );`;
}

/** Compiles the configuration beforehand, so that reading its text is no part of start-up. */
function compileConfig(program: Program, vars: Record<string, string>): string {
  const source = join(bundle(program).modulesRoot, "config.capnp");
  const binary = join(temporaryFolder(), "config.bin");
  writeFileSync(source, configOf(program, vars));
  const words = ["compile", "--config-only", source];
  writeFileSync(binary, execFileSync(WORKERD, words, { maxBuffer: Infinity }));
  return binary;
}

/**
 * Runs a program in a workerd that has none of Miniflare's Workers, whose own start-up would be
 * measured with it. It resolves once the script is compiled and its top level has run.
 */
export async function startAlone(
  program: Program,
  vars: Record<string, string>,
): Promise<Omit<Runtime, "inspect">> {
  const words = [
    "serve",
    "--binary",
    compileConfig(program, vars),
    `--directory-path=storage=${temporaryFolder(MEMORY_FOLDER)}`,
    `--control-fd=${CONTROL_FD}`,
  ];
  // launch.ts ends every `workerd serve` when this process exits.
  const child = spawn(WORKERD, words, { stdio: ["ignore", "ignore", "inherit", "pipe"] });
  for await (const line of createInterface({ input: child.stdio[CONTROL_FD] as Readable })) {
    const { port } = JSON.parse(line) as { port: number };
    return {
      url: `http://${LOOPBACK}:${port}`,
      cpuMs: () => cpuMsOf(child.pid),
      async [Symbol.asyncDispose]() {
        if (child.kill("SIGKILL")) await once(child, "exit");
      },
    };
  }
  throw new Error("workerd ended before it listened.");
}
