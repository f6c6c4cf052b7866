import { COMPATIBILITY_DATE, FEATURES, isOn } from "../project/compatibility.ts";
import { OBJECTS, type Config, type Environment } from "../project/worker.ts";
import { ENTRY_FILE, POLICY_RULE } from "./templates.ts";

type Table = Readonly<Record<string, string | boolean | readonly string[]>>;

/** A key that a configuration lacks. If the value is a list, the key may be there and lack these items. */
export interface Addition {
  readonly path: readonly (string | number)[];
  readonly value: string | Table | readonly (string | Table)[];
}

function runtimeOf(own: Environment, top: Config): Addition[] {
  const date = own.compatibility_date ?? top.compatibility_date ?? COMPATIBILITY_DATE;
  const flags = own.compatibility_flags ?? top.compatibility_flags ?? [];
  // A flag changes one behaviour of the user's Worker, where a later date would change many.
  const lacking = Object.values(FEATURES)
    .filter((feature) => !isOn(feature, { date, flags }) && !flags.includes(feature.disable))
    .map(({ enable }) => enable);
  if (lacking.length === 0 || (own !== top && !own.compatibility_flags)) return [];
  return [{ path: ["compatibility_flags"], value: lacking }];
}

function policyRuleOf({ rules = [] }: Environment): Addition[] {
  const hasToml = rules.some(({ globs }) => globs.some((glob) => glob.endsWith(".toml")));
  if (hasToml) return [];
  // Wrangler ignores the rules of a type that follow one without `fallthrough`.
  const last = rules.findIndex(({ type, fallthrough }) => type === "Text" && !fallthrough);
  return last < 0
    ? [{ path: ["rules"], value: [POLICY_RULE] }]
    : [{ path: ["rules", last, "globs"], value: POLICY_RULE.globs }];
}

/** Wrangler takes classes from `exports` or from `migrations`, and refuses a mix. */
function classesOf({ exports = {}, migrations = [] }: Environment, wanted: string[]): Addition[] {
  const declared = [
    ...Object.keys(exports),
    ...migrations.flatMap((it) => [...it.new_classes, ...it.new_sqlite_classes]),
  ];
  const lacking = wanted.filter((name) => !declared.includes(name));
  if (lacking.length === 0) return [];
  if (Object.values(exports).some(({ type }) => type === "durable-object")) {
    const value = { type: "durable-object", storage: "sqlite" };
    return lacking.map((name) => ({ path: ["exports", name], value }));
  }
  let number = migrations.length + 1;
  while (migrations.some(({ tag }) => tag === `v${number}`)) number += 1;
  return [{ path: ["migrations"], value: [{ tag: `v${number}`, new_sqlite_classes: lacking }] }];
}

function bindingsOf({ durable_objects }: Environment): { name: string; class_name: string }[] {
  return Object.entries(OBJECTS)
    .filter(([name]) => !durable_objects?.bindings.some((binding) => binding.name === name))
    .map(([name, class_name]) => ({ name, class_name }));
}

/** What a user's configuration needs for the gate. Nothing that it has is changed. */
export function findAdditions(top: Config): Addition[] {
  // A Pages project can hold no Durable Objects, and wrangler would refuse these keys.
  if (top.pages_build_output_dir) return [];
  const scopes = [
    { prefix: [], own: top },
    ...Object.entries(top.env).map(([name, own]) => ({ prefix: ["env", name], own })),
  ];
  const classes = [
    ...new Set(scopes.flatMap(({ own }) => bindingsOf(own).map((it) => it.class_name))),
  ];
  const basics = [
    ...(top.main ? [] : [{ path: ["main"], value: ENTRY_FILE }]),
    ...(top.compatibility_date
      ? []
      : [{ path: ["compatibility_date"], value: COMPATIBILITY_DATE }]),
  ];
  // An environment inherits no bindings. It inherits each of the other keys unless it has its own.
  const scoped = scopes.flatMap(({ prefix, own }) => {
    const bindings = bindingsOf(own);
    return [
      ...runtimeOf(own, top),
      ...(own === top || own.rules ? policyRuleOf(own) : []),
      ...(bindings.length > 0 ? [{ path: ["durable_objects", "bindings"], value: bindings }] : []),
      ...(own === top || own.migrations || own.exports ? classesOf(own, classes) : []),
    ].map(({ path, value }) => ({ path: [...prefix, ...path], value }));
  });
  return [...basics, ...scoped];
}
