// Makes what `exports` and `bin` in package.json name. It needs the console and the prices, so use `npm run build`.
import { execFileSync } from "node:child_process";
import { rmSync, writeFileSync } from "node:fs";
import { build, type BuildOptions, type Plugin } from "esbuild";
import { policyJsonSchema } from "../../cli/policy-schema.ts";
import manifest from "../../package.json" with { type: "json" };
import { licenceOf } from "./lib/build-files.ts";
import { CLI_BUILD } from "./lib/cli-build.ts";
import { PRICE_LIBRARY } from "./lib/price-list.ts";

/** The libraries that the console's page and the command contain, whose licences must go with them. */
const CONSOLE_LIBRARIES = ["preact"];
const CLI_LIBRARIES = [
  "dotenv",
  "dotenv-expand",
  "jsonc-parser",
  "toml-eslint-parser",
  "eslint-visitor-keys",
];

/** Has the package import dist/prices.js, as `alias` in wrangler.toml has this repository's Worker. */
const packedPrices: Plugin = {
  name: "packed-prices",
  setup: (hooks) =>
    hooks.onResolve({ filter: new RegExp(`^${PRICE_LIBRARY}$`) }, () => ({
      path: "./prices.js",
      external: true,
    })),
};

function bundle(name: string, entry: string, options: BuildOptions): Promise<unknown> {
  const outfile = `dist/${name}.js`;
  const shared = { bundle: true, format: "esm", packages: "external" } as const;
  return build({ entryPoints: [entry], outfile, ...shared, ...options });
}

await Promise.all([
  bundle("sluicegate", "src/sluicegate.ts", {
    platform: "neutral",
    target: "es2024",
    plugins: [packedPrices],
  }),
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
