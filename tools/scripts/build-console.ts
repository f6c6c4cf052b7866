// Bundles src/console into one page, for src/index.ts to import. Wrangler runs this before it bundles.
import { createHash } from "node:crypto";
import { build } from "esbuild";
import { writeIfChanged } from "./lib/build-files.ts";

const OUTPUT_FILE = "dist/console.ts";
const ICON =
  "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 32 32'><rect width='32' height='32' rx='8' fill='#0a6f8a'/>" +
  "<path d='M7 8h18M7 10h18M7 12h18M7 18q2.25-3 4.5 0t4.5 0t4.5 0t4.5 0M7 24q2.25-3 4.5 0t4.5 0t4.5 0t4.5 0' fill='none' stroke='#fff' stroke-width='2.2'/></svg>";

/** esbuild escapes `</script` and `</style`, so the result is safe to inline. */
async function bundle(entry: string): Promise<string> {
  const { outputFiles } = await build({
    entryPoints: [entry],
    bundle: true,
    minify: true,
    target: ["es2022", "chrome111", "firefox113", "safari16.4"],
    write: false,
  });
  return outputFiles.map(({ text }) => text).join("");
}

function sha256(text: string): string {
  return createHash("sha256").update(text).digest("base64");
}

const [script, style] = await Promise.all([
  bundle("src/console/main.tsx"),
  bundle("src/console/styles/main.css"),
]);
const html = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Sluicegate</title>
<link rel="icon" href="data:image/svg+xml,${encodeURIComponent(ICON)}">
<style>${style}</style>
<script type="module">${script}</script>
<body><noscript>The console needs JavaScript.</noscript></body>
</html>`;
const page = { html, hash: sha256(html), scriptHash: sha256(script), styleHash: sha256(style) };
writeIfChanged(
  OUTPUT_FILE,
  `// Made by tools/scripts/build-console.ts.\nexport default ${JSON.stringify(page)};\n`,
);
