import { isRecord } from "../../src/lib/util/json.ts";
import { formatPath, type Path } from "../../src/policy/issue.ts";
import { substituteSecrets } from "../../src/policy/secrets.ts";

const SECRET_HEADER = /authorization|cookie|key|token|secret|password/i;

/** One string of a policy. */
export interface Text {
  readonly path: Path;
  readonly text: string;
}

export function textsIn(value: unknown, path: Path = []): Text[] {
  if (typeof value === "string") return [{ path, text: value }];
  if (Array.isArray(value)) return value.flatMap((item, index) => textsIn(item, [...path, index]));
  if (!isRecord(value)) return [];
  return Object.entries(value).flatMap(([key, item]) => textsIn(item, [...path, key]));
}

/** The names that a text refers to as `${NAME}`: those that the Worker's own substitution asks for. */
export function secretsIn(text: string): string[] {
  const names: string[] = [];
  substituteSecrets(text, new Proxy({}, { get: (_, name: string) => names.push(name) }));
  return names;
}

/** Whoever knows the value at this path can pass for a tenant. */
export function admitsCallers({ path }: Text): boolean {
  return /^(auth\.jwt|routes\[\d+\]\.auth)\.secret$/.test(formatPath(path));
}

/** Whether a secret stands in the policy itself, for anyone who can read the repository. */
export function isInTheClear(use: Text): boolean {
  const [table, , key, header] = use.path;
  const isHeader = table === "upstreams" && key === "headers" && SECRET_HEADER.test(String(header));
  return (isHeader || admitsCallers(use)) && secretsIn(use.text).length === 0;
}
