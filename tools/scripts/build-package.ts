// Makes what `exports` and `bin` in package.json name. It needs dist/console.ts, so use `npm run build`.
import { execFileSync } from "node:child_process";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { build, type BuildOptions } from "esbuild";
import { policyJsonSchema } from "../../cli/policy-schema.ts";

/** The console's page contains these, so their licences must go with it. */
const CONSOLE_LIBRARIES = ["preact", "uplot"];

function licenceOf(library: string): string {
  return `/*! ${library}\n\n${readFileSync(`node_modules/${library}/LICENSE`, "utf8")}*/`;
}

function bundle(name: string, entry: string, options: BuildOptions): Promise<unknown> {
  const outfile = `dist/${name}.js`;
  const shared = { bundle: true, format: "esm", packages: "external" } as const;
  return build({ entryPoints: [entry], outfile, ...shared, ...options });
}

await Promise.all([
  bundle("sluicegate", "src/sluicegate.ts", { platform: "neutral", target: "es2024" }),
  bundle("client", "src/client/index.ts", { platform: "neutral", target: "es2022" }),
  bundle("cli", "cli/main.ts", { platform: "node", target: "node20" }),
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
