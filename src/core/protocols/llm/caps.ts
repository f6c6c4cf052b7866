import { setMember } from "../../../lib/http/json-edit.ts";
import { Refusal } from "../../../lib/http/refusal.ts";
import { valueAt, type JsonRecord } from "../../../lib/util/json.ts";

export const OUTPUT_CAP_MAX = 10_000_000;
export const CHOICES_MAX = 128;

export type MemberPath = readonly string[];

/** The fields in which a request to one endpoint sizes its output. */
export interface SizeFields {
  /** Where every server looks for the cap. Empty if the endpoint takes none. */
  readonly caps: readonly MemberPath[];
  /**
   * Where only some servers look for the cap. A cap that is given there alone is repeated in
   * `caps`.
   */
  readonly otherCaps?: readonly MemberPath[];
  /** Whether the upstream's `cap_field` says in which field a cap is written. */
  readonly usesCapField?: boolean;
  /** Whether a cap of 0 means no output. Elsewhere, servers refuse it or take it for no cap. */
  readonly allowsZero?: boolean;
  /** The fields for the least output, which a server may put above its cap. */
  readonly floors?: readonly MemberPath[];
  readonly choices?: readonly MemberPath[];
}

export interface OutputSize {
  /** The largest cap that any server could read from the request. */
  readonly cap: number | undefined;
  readonly choices: number;
  /** Changes the body so that every server stops at `lowered`, or else at `cap`. */
  readonly enforce: (text: string, lowered?: number, capField?: string) => string;
}

interface Written {
  readonly where: MemberPath;
  readonly value: number;
}

export function memberAt(body: JsonRecord, path: MemberPath): unknown {
  return valueAt(body, `/${path.join("/")}`) ?? undefined;
}

function readWholes(
  body: JsonRecord,
  paths: readonly MemberPath[],
  min: number,
  max: number,
): Written[] | Refusal {
  const written: Written[] = [];
  for (const where of paths) {
    const value = memberAt(body, where);
    if (value === undefined) continue;
    if (typeof value !== "number" || !Number.isInteger(value) || value < min || value > max) {
      const message = `${where.join(".")} must be a whole number from ${min} to ${max}.`;
      return new Refusal("bad_request", message);
    }
    written.push({ where, value });
  }
  return written;
}

const largest = (written: readonly Written[]): number =>
  Math.max(...written.map(({ value }) => value));

/** Makes `enforce`, apart from the parsed body, which the closure would otherwise keep in memory. */
function enforcer(
  { caps, usesCapField }: SizeFields,
  written: readonly Written[],
  asked: number | undefined,
): OutputSize["enforce"] {
  const has = (path: MemberPath): boolean =>
    written.some(({ where }) => where.join() === path.join());
  return (text, lowered, capField) => {
    const cap = lowered ?? asked;
    const home = usesCapField && capField !== undefined ? [capField] : caps[0];
    if (cap === undefined || home === undefined) return text;
    const tooHigh = written.filter(({ value }) => value > cap).map(({ where }) => where);
    const missing = [home, ...caps].some(has) ? [] : [home];
    return [...tooHigh, ...missing].reduce((body, where) => setMember(body, where, cap), text);
  };
}

export function readOutputSize(body: JsonRecord, fields: SizeFields): OutputSize | Refusal {
  const capPaths = [...fields.caps, ...(fields.otherCaps ?? [])];
  const caps = readWholes(body, capPaths, fields.allowsZero ? 0 : 1, OUTPUT_CAP_MAX);
  if (caps instanceof Refusal) return caps;
  const floors = readWholes(body, fields.floors ?? [], 0, OUTPUT_CAP_MAX);
  if (floors instanceof Refusal) return floors;
  const choices = readWholes(body, fields.choices ?? [], 1, CHOICES_MAX);
  if (choices instanceof Refusal) return choices;

  const written = [...caps, ...floors];
  const cap = caps.length > 0 ? largest(written) : undefined;
  return { cap, choices: Math.max(1, largest(choices)), enforce: enforcer(fields, written, cap) };
}
