import { isRecord, type JsonRecord } from "../../../lib/util/json.ts";
import { NAME_CHARS_MAX } from "../../../lib/util/names.ts";
import type { IdKind } from "./grammar.ts";
import type { Shape } from "./usage-reports.ts";

/** The most ids that one answer can give its tenant. */
export const MADE_IDS_MAX = 1000;
/** A token can be far longer than an id, and is known by its length and this much of each end. */
const TOKEN_END_CHARS = 120;
const PRINTABLE = /^[!-~]+$/;

/** Where one provider's answers hold the ids that they made. */
export interface IdGrammar {
  /** All that `idsIn` reads. Its leaves are `"id"`. */
  readonly shape: Shape;
  /**
   * The ids in an answer or in one of its events. It looks only where the provider puts ids of its
   * own making, and never at an echo of the request or at what a model or a tool wrote.
   */
  idsIn(json: JsonRecord): (string | undefined)[];
}

/** An id as it is stored and looked up, such as `item:msg_1`. Nothing, if the value can be no id. */
export function providerId(kind: IdKind | undefined, value: unknown): string | undefined {
  if (kind === undefined || typeof value !== "string" || !PRINTABLE.test(value)) return undefined;
  if (value.length <= NAME_CHARS_MAX) return `${kind}:${value}`;
  if (kind !== "token") return undefined;
  // The tab keeps it apart from every id that is stored whole.
  const ends = [value.slice(0, TOKEN_END_CHARS), value.slice(-TOKEN_END_CHARS), value.length];
  return `${kind}:${ends.join("\t")}`;
}

/** The objects in a value that is one, or a list. */
export function recordsIn(value: unknown): JsonRecord[] {
  return Array.isArray(value) ? value.filter(isRecord) : isRecord(value) ? [value] : [];
}

/** The most echoes that are told apart. The answer to a request with more gives its tenant no ids. */
export const ECHOES_MAX = 4096;

/** The ids that a request holds without naming them, up to one more than `ECHOES_MAX`. */
export function echoesIn(
  written: readonly (string | undefined)[] = [],
  findings: readonly { readonly providerId?: string }[],
): string[] | undefined {
  if (written.length === 0) return undefined;
  const named = new Set(findings.map((it) => it.providerId));
  const echoes = written.filter((id): id is string => id !== undefined && !named.has(id));
  return echoes.length > 0 ? echoes.slice(0, ECHOES_MAX + 1) : undefined;
}

export function madeIdsIn(grammar: IdGrammar, json: JsonRecord): string[] {
  return grammar.idsIn(json).filter((id) => id !== undefined);
}
