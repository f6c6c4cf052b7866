import { dirname, relative, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { foldersUpFrom } from "../project/files.ts";
import { findInstalled, readManifest, type Manifest } from "../project/packages.ts";

const PACKAGE = "sluicegate";
/** A URL, or GitHub's `owner/name`. A version range or an `npm:` alias would mean the registry. */
const REMOTE = /^(?!npm:)(?:git|https?:|bitbucket:|gist:|[\w.-]+\/[\w.-]+(?:#|$))/;

function portablePath(from: string, to: string): string {
  return relative(from, to).replaceAll(sep, "/");
}

/**
 * Where a project in `folder` can install Sluicegate from: wherever this copy came from, or else
 * this copy itself. Never the registry, where the name may be a stranger's.
 */
export function sourceFor(folder: string): string {
  const manifests = foldersUpFrom(dirname(fileURLToPath(import.meta.url))).flatMap(
    (above) => readManifest(above) ?? [],
  );
  const [own, installer] = manifests;
  if (!own) throw new Error("The command line is not inside its package");
  const spec = installer?.dependencies[PACKAGE] ?? installer?.devDependencies[PACKAGE] ?? "";
  if (REMOTE.test(spec)) return spec;
  const isFile = installer && spec.startsWith("file:");
  const path = isFile ? resolve(installer.folder, spec.slice("file:".length)) : own.folder;
  return `file:${portablePath(folder, path)}`;
}

/** The way from a policy in `folder` to its JSON Schema, once the package is installed. */
export function schemaPathFor(folder: string, manifest: Manifest | undefined): string {
  // A workspace keeps what its members list in a folder above them.
  const isListed = manifest?.dependencies[PACKAGE] ?? manifest?.devDependencies[PACKAGE];
  const installed = isListed ? findInstalled(PACKAGE, folder) : undefined;
  const path = installed ? portablePath(folder, installed.folder) : `node_modules/${PACKAGE}`;
  return `${path.startsWith("..") ? "" : "./"}${path}/dist/policy.schema.json`;
}
