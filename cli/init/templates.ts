import { posix } from "node:path";
import { COMPATIBILITY_DATE, FEATURES } from "../project/compatibility.ts";
import { GENERATED_SECRETS, PLACEHOLDER, randomSecret } from "../project/dev-secrets.ts";
import { POLICY_FILE } from "../project/local-policy.ts";
import { wranglerRangeFor } from "../project/packages.ts";
import { OBJECTS } from "../project/worker.ts";
import type { Target } from "./starters.ts";

export const ENTRY_FILE = "src/index.ts";
export const HONO_RANGE = "^4.13.28";
export const POLICY_RULE = { type: "Text", globs: [`**/${POLICY_FILE}`], fallthrough: true };
export const SCRIPTS = {
  start: "wrangler dev",
  dev: "wrangler dev",
  check: "sluicegate check",
  token: "sluicegate token",
  tail: "sluicegate tail",
  deploy: "sluicegate deploy",
};

/** Leaves room for an environment's suffix within a DNS label. */
const NAME_LENGTH_MAX = 50;
const CLASSES = Object.values(OBJECTS);

export const GITIGNORE = `node_modules/
.wrangler/
.dev.vars*
.env*
`;

/** `wrangler types` declares a pattern too, so this is one that it never uses. */
export const TOML_TYPES = `// Wrangler bundles the policy as its text.
declare module "*${POLICY_FILE}" {
  const text: string;
  export default text;
}
`;

export const TSCONFIG = `{
  "compilerOptions": {
    "target": "es2024",
    "lib": ["es2024", "esnext.disposable"],
    "module": "preserve",
    // The runtime's types are in worker-configuration.d.ts, once \`npx wrangler types\` has written it.
    "types": [],
    "strict": true,
    "skipLibCheck": true,
    "noEmit": true
  }
}
`;

/** `file` is where the entry will be, relative to the policy's folder. */
export function entryTemplate(file: string): string {
  const policyPath = posix.relative(posix.dirname(file), POLICY_FILE);
  return `import { Hono } from "hono";
import { createSluicegate, proxy } from "sluicegate";
import consolePage from "sluicegate/console";
import policy from "${policyPath.startsWith("..") ? "" : "./"}${policyPath}";

const sluicegate = createSluicegate(policy, { frontDoor: true, consolePage });

export const { ${CLASSES.join(", ")} } = sluicegate;

export default new Hono().use(sluicegate.gate).all("*", proxy);
`;
}

/** A name that suits a Worker and a package alike. */
export function projectName(folderName: string): string {
  const words = folderName
    .normalize("NFKD")
    .replace(/\p{M}/gu, "")
    .toLowerCase()
    .match(/[a-z\d]+/g);
  const name = (words ?? []).join("-").slice(0, NAME_LENGTH_MAX).replace(/-$/, "");
  // npm would not install a package into one of the same name.
  return ["", "sluicegate", "hono", "wrangler"].includes(name) ? "gateway" : name;
}

export function wranglerTemplate(name: string): string {
  const bindings = Object.entries(OBJECTS).map(
    ([binding, className]) =>
      `[[durable_objects.bindings]]\nname = "${binding}"\nclass_name = "${className}"`,
  );
  return `name = "${name}"
main = "${ENTRY_FILE}"
send_metrics = false
compatibility_date = "${COMPATIBILITY_DATE}"
# Lets the gate see a caller leave, so that it can free the slot and close the upstream.
compatibility_flags = ["${FEATURES.signal.enable}"]

# Halves the bundle. The source maps keep stack traces readable.
minify = true
keep_names = false
upload_source_maps = true

rules = [{ type = "Text", globs = ${JSON.stringify(POLICY_RULE.globs)}, fallthrough = true }]

# Workers Logs keeps the log lines. The gate samples them itself, and writes one per request.
[observability]
enabled = true

[observability.logs]
# The runtime's own line would repeat every request, unsampled, with its address and query.
invocation_logs = false

${bindings.join("\n\n")}

[[migrations]]
tag = "v1"
new_sqlite_classes = [${CLASSES.map((className) => `"${className}"`).join(", ")}]
`;
}

/** `source` is where npm finds Sluicegate: a file, a folder or a git URL. */
export function manifestTemplate(name: string, source: string): string {
  const manifest = {
    name,
    private: true,
    type: "module",
    scripts: SCRIPTS,
    dependencies: { hono: HONO_RANGE, sluicegate: source },
    devDependencies: { wrangler: wranglerRangeFor(process.versions.node) },
  };
  return `${JSON.stringify(manifest, undefined, 2)}\n`;
}

export function secretsTemplate({ provider }: Target): string {
  const lines = [
    "# For local runs only. A deployed Worker gets new values, from `wrangler secret put NAME`.",
    ...GENERATED_SECRETS.map((name) => `${name}=${randomSecret()}`),
    ...(provider ? [`${provider.secret}=${PLACEHOLDER}`] : []),
  ];
  return `${lines.join("\n")}\n`;
}
