// Makes what `exports` and `bin` in package.json name. It needs dist/console.ts, so use `npm run build`.
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { build, type BuildOptions } from "esbuild";
import { policyJsonSchema } from "../../cli/policy-schema.ts";
import manifest from "../../package.json" with { type: "json" };
import { CLI_BUILD } from "./lib/cli-build.ts";

/** The libraries that the console's page and the command contain, whose licences must go with them. */
const CONSOLE_LIBRARIES = ["preact", "uplot"];
const CLI_LIBRARIES = [
  "dotenv",
  "dotenv-expand",
  "jsonc-parser",
  "toml-eslint-parser",
  "eslint-visitor-keys",
];

function licenceOf(library: string): string {
  const folder = `node_modules/${library}`;
  const file = readdirSync(folder).find((name) => name.startsWith("LICENSE"));
  return `/*! ${library}\n\n${readFileSync(`${folder}/${file}`, "utf8")}*/`;
}

function bundle(name: string, entry: string, options: BuildOptions): Promise<unknown> {
  const outfile = `dist/${name}.js`;
  const shared = { bundle: true, format: "esm", packages: "external" } as const;
  return build({ entryPoints: [entry], outfile, ...shared, ...options });
}

await Promise.all([
  bundle("sluicegate", "src/sluicegate.ts", { platform: "neutral", target: "es2024" }),
  bundle("client", "src/client/index.ts", { platform: "neutral", target: "es2022" }),
  bundle("cli", "cli/main.ts", {
    ...CLI_BUILD,
    external: Object.keys({ ...manifest.dependencies, ...manifest.peerDependencies }),
    banner: { js: [...CLI_LIBRARIES.map(licenceOf), CLI_BUILD.banner.js].join("\n") },
  }),
  bundle("console", "dist/console.ts", {
    banner: { js: CONSOLE_LIBRARIES.map(licenceOf).join("\n") },
  }),
]);

writeFileSync("dist/policy.schema.json", `${JSON.stringify(policyJsonSchema(), undefined, 2)}\n`);

// Otherwise a deleted module's declarations would still be shipped.
rmSync("dist/types", { recursive: true, force: true });
execFileSync(process.execPath, ["node_modules/typescript/bin/tsc", "-p", "tsconfig.build.json"], {
  stdio: "inherit",
});
