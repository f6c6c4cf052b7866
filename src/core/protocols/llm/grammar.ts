import type { JsonRecord } from "../../../lib/util/json.ts";
import type { Description, Finding, FindingKind } from "../protocol.ts";

/**
 * What a field or a type of tool means to the gateway. `freeForm` is the caller's own JSON, such
 * as a schema or a tool's arguments, in which no key is special.
 */
export type Effect = FindingKind | "harmless" | "freeForm";

/** A value in a request, and where it lies. */
export interface BodyMember {
  readonly value: unknown;
  readonly parent: JsonRecord;
  /** The name of the member that holds `parent`, alone or in a list. */
  readonly within: string;
}

export type Rule = Effect | ((member: BodyMember) => Effect);

export type Media = "image" | "audio" | "file";

/** What an id stands for. An id counts only as the kind that it was made as. */
export type IdKind = "response" | "item" | "container" | "file" | "audio" | "token";

/** How one provider lays out a request. */
export interface RequestGrammar {
  /** What a GET of this path asks for, if that is models. */
  catalogOf(path: string): Description["catalog"];

  /** Every known field of the body. */
  readonly fields: ReadonlyMap<string, Rule>;
  /** The members that matter at any depth below those fields. */
  readonly members: ReadonlyMap<string, Rule>;
  /** Every known type of tool. */
  readonly tools: ReadonlyMap<string, Effect>;
  /** The name under which those tables list a key, where a key has several spellings. */
  nameOf?(key: string): string;
  /** The types of tool that an object declares, if it is a tool. */
  toolTypesOf(part: JsonRecord, within: string): readonly string[];
  /** What an object names without any one member that says so. */
  impliedBy?(part: JsonRecord, within: string): Finding | undefined;
  /** The kind of id in a `state` finding of this name, if an answer can make one. */
  idKindOf(name: string): IdKind | undefined;
  /** The ids in a body that its answer may repeat where it puts its own. */
  echoesOf?(body: JsonRecord): (string | undefined)[];

  /** The fields that the model reads. */
  readonly prompt: readonly string[];
  mediaOf(part: JsonRecord): Media | undefined;
  /** The part of a field's list that the model still reads, once its history has been compacted. */
  uncompacted?(items: readonly unknown[]): readonly unknown[];
}

export function words(text: string): string[] {
  return text.trim().split(/\s+/);
}

/** Gives each of the names, which are separated by white space, the same value. */
export function each<const Value>(value: Value, names: string): [string, Value][] {
  return words(names).map((name) => [name, value]);
}

export function nameIn(grammar: RequestGrammar, key: string): string {
  return grammar.nameOf?.(key) ?? key;
}

export function mediaOfType(mimeType: string): Media {
  return mimeType.startsWith("image/") ? "image" : mimeType.startsWith("audio/") ? "audio" : "file";
}

export function effectOf(rule: Rule | undefined, member: BodyMember): Effect | undefined {
  return typeof rule === "function" ? rule(member) : rule;
}

/**
 * Whether an option is in use. Clients send null, false or an empty text for an option that they do
 * not use.
 */
export function isSet(value: unknown): boolean {
  return (value ?? false) !== false && value !== "";
}

/** An address that a provider reads with the operator's rights, such as `s3://bucket/key`. */
const STORED_ADDRESS =
  /^\s*(?:(?!data:|https?:)[a-z][a-z\d+.-]{0,31}:|https?:\/\/generativelanguage\.)/i;

/** The effect of a member that holds an attachment's data or its address. */
export function dataOrAddress({ value }: BodyMember): Effect {
  return typeof value === "string" && STORED_ADDRESS.test(value) ? "state" : "harmless";
}
