import type { AbridgedJson } from "../../../lib/http/abridged-json.ts";
import { asName, isRecord, type JsonRecord } from "../../../lib/util/json.ts";
import { NAME_CHARS_MAX } from "../../../lib/util/names.ts";
import type { Surcharge } from "../../cost/surcharge.ts";
import type { Finding, FindingKind } from "../protocol.ts";
import { effectOf, isSet, nameIn, type Effect, type RequestGrammar } from "./grammar.ts";
import { providerId } from "./made-ids.ts";
import { surchargeOf } from "./surcharges.ts";

/** The most findings of each kind. One more, which no plan or `allow` can name, stands for the rest. */
export const FINDINGS_MAX = 1000;
const UNPRICED = { surcharge: { kind: "unpriced" } } as const;

/** Each distinct finding once. They outlive the parsed body, so their number and size are bounded. */
class Findings {
  readonly #byKind = new Map<FindingKind, Map<string, Finding>>();
  readonly #grammar: RequestGrammar;
  readonly #abridged: AbridgedJson | undefined;

  constructor(grammar: RequestGrammar, abridged: AbridgedJson | undefined) {
    this.#grammar = grammar;
    this.#abridged = abridged;
  }

  add({ kind, name, value }: Finding): void {
    const id = kind === "state" && value !== undefined ? this.#idOf(name, value) : undefined;
    const surcharge = this.#surchargeOf({ kind, name, value });
    const known = this.#byKind.get(kind) ?? new Map<string, Finding>();
    this.#byKind.set(kind, known);
    const finding = {
      kind,
      name: name.slice(0, NAME_CHARS_MAX),
      value: value !== undefined && value.length <= NAME_CHARS_MAX ? value : undefined,
      ...(id !== undefined && { providerId: id }),
      ...(surcharge && { surcharge }),
    };
    if (known.size < FINDINGS_MAX) known.set(`${finding.name}\n${id ?? finding.value}`, finding);
    else
      known.set("", {
        kind,
        name: `more than ${FINDINGS_MAX} names`,
        ...(kind === "price" && UNPRICED),
      });
  }

  /** Adds what a member names: one thing or a list of them, each as text or as an object. */
  addMember(effect: Effect, name: string, value: unknown): void {
    if (effect === "harmless" || effect === "freeForm") return;
    for (const item of [value].flat()) {
      const named = isRecord(item) ? item[keyOfName(effect, name)] : item;
      if (isSet(item)) this.add({ kind: effect, name, value: asName(named) });
    }
  }

  list(): Finding[] {
    return [...this.#byKind.values()].flatMap((known) => [...known.values()]);
  }

  #surchargeOf({ kind, name, value }: Finding): Surcharge | undefined {
    const short = value?.slice(0, NAME_CHARS_MAX + 1);
    if (kind === "imageModel") return { kind: "imageTool", model: short };
    return kind === "price" ? surchargeOf(nameIn(this.#grammar, name), short) : undefined;
  }

  #idOf(name: string, value: string): string | undefined {
    const kind = this.#grammar.idKindOf(nameIn(this.#grammar, name));
    const whole = kind === "token" && this.#abridged ? [...this.#abridged.expand(value)] : [value];
    return providerId(kind, whole.join(""));
  }
}

/** The member in which an object gives what it names. */
function keyOfName(effect: Effect, name: string): string {
  return effect === "model" ? "model" : name.endsWith("_token") ? "token" : "id";
}

/** Whether a value is null, a number or a boolean, which cannot name a model or anything stored. */
function isInert(value: unknown): boolean {
  return value === null || typeof value === "number" || typeof value === "boolean";
}

/**
 * Finds all in a request that is not known to be harmless, in time linear in its size.
 * Whether it may pass is for its route and plan to say.
 */
export function inspectRequest(
  body: JsonRecord,
  grammar: RequestGrammar,
  abridged?: AbridgedJson,
): Finding[] {
  const findings = new Findings(grammar, abridged);

  function visitMembers(parent: JsonRecord, within: string): void {
    const isBody = parent === body;
    for (const [key, value] of Object.entries(parent)) {
      const name = nameIn(grammar, key);
      const rule = (isBody ? grammar.fields : grammar.members).get(name);
      const effect = effectOf(rule, { value, parent, within });
      if (effect !== undefined) findings.addMember(effect, key, value);
      else if (isBody && !isInert(value)) findings.add({ kind: "unknown", name: key });
      if (effect !== "freeForm") visit(value, name);
    }
  }

  function visit(value: unknown, within: string): void {
    if (Array.isArray(value)) for (const item of value) visit(item, within);
    if (!isRecord(value)) return;
    for (const type of grammar.toolTypesOf(value, within))
      findings.addMember(grammar.tools.get(nameIn(grammar, type)) ?? "unknown", type, true);
    const implied = grammar.impliedBy?.(value, within);
    if (implied) findings.add(implied);
    visitMembers(value, within);
  }

  visitMembers(body, "");
  return findings.list();
}
