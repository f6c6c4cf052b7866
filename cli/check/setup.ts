import type { PolicyInput } from "../../src/policy/schema.ts";
import {
  COMPATIBILITY_DATE,
  COMPATIBILITY_DATE_MIN,
  FEATURES,
  isOn,
  type Feature,
} from "../project/compatibility.ts";
import { OBJECTS, type Worker } from "../project/worker.ts";
import { listAll } from "../words.ts";

function* checkObjects({ env, missingObjects, keyValueObjects }: Worker): Generator<string> {
  const table = `${env === undefined ? "" : `env.${env}.`}durable_objects.bindings`;
  const missing = Object.entries(OBJECTS)
    .filter(([name]) => missingObjects.includes(name))
    .map(([name, className]) => `${name} (class ${className})`);
  if (missing.length > 0)
    yield `${table}: lacks ${listAll(missing)}; add each, with its class in a migration`;
  if (keyValueObjects.length > 0)
    yield `migrations: has ${listAll(keyValueObjects)} in new_classes, where a class gets no SQLite; use new_sqlite_classes`;
}

function* checkFeature({ compatibility }: Worker, feature: Feature): Generator<string> {
  const { enable, disable, defaultSince, loss } = feature;
  if (isOn(feature, compatibility)) return;
  yield compatibility.flags.includes(disable)
    ? `compatibility_flags: remove "${disable}", or ${loss}`
    : `compatibility_flags: add "${enable}" or raise compatibility_date to ${defaultSince}, or else ${loss}`;
}

/** `routes` may be anything, as a faulty policy's setup is checked too. */
function takesJobs({ routes }: PolicyInput): boolean {
  return Array.isArray(routes) && routes.some((route) => Boolean(route?.jobs));
}

/** What wrangler's configuration lacks for the gate to run a policy, each with its remedy. */
export function findSetupIssues(worker: Worker, written: PolicyInput): string[] {
  if (worker.configFile === undefined) return [];
  const { date } = worker.compatibility;
  const { signal, cacheOption, loopback } = FEATURES;
  const needed = [signal, cacheOption, ...(takesJobs(written) ? [loopback] : [])];
  return [
    ...checkObjects(worker),
    ...(date === undefined || date < COMPATIBILITY_DATE_MIN
      ? [
          `compatibility_date: is ${date === undefined ? "missing" : "too old for the gate"}; set it to ${COMPATIBILITY_DATE} or later`,
        ]
      : needed.flatMap((feature) => [...checkFeature(worker, feature)])),
  ];
}
