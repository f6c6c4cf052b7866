import { OBJECTS, SIGNAL_FLAG, type Worker } from "../project/worker.ts";
import { listAll } from "../words.ts";

/** What wrangler's configuration lacks for the gate to work, each with its remedy. */
export function findSetupIssues({
  configFile,
  env,
  missingObjects,
  seesDisconnects,
}: Worker): string[] {
  if (configFile === undefined) return [];
  const table =
    env === undefined ? "durable_objects.bindings" : `env.${env}.durable_objects.bindings`;
  const missing = Object.entries(OBJECTS)
    .filter(([name]) => missingObjects.includes(name))
    .map(([name, className]) => `${name} (class ${className})`);
  return [
    ...(missing.length > 0
      ? [`${table}: lacks ${listAll(missing)}; add each, with its class in a migration`]
      : []),
    ...(seesDisconnects
      ? []
      : [`compatibility_flags: add "${SIGNAL_FLAG}", or a caller who leaves keeps a slot`]),
  ];
}
