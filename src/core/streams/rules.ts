import { detach } from "../../lib/util/bytes.ts";
import { isRecord, valueAt } from "../../lib/util/json.ts";
import type { StreamEvent } from "./event.ts";
import type { ConflationRule } from "./options.ts";

/** The longest key. An event with a longer one is lossless, so that tracking keys stays cheap. */
export const KEY_CHARS_MAX = 256;

/** An event that a later one of its key may replace: progress always, the others under overload. */
export interface Replaceable {
  readonly kind: "progress" | "low-priority";
  /** The rule's event name. Keys of different rules never meet. */
  readonly group: string;
  readonly key: string;
  readonly percent?: number;
  readonly stage?: string;
  readonly bornAtMs?: number;
}

/** An event that says only that something has changed. The paths are JSON pointers. */
interface LowPriorityRule {
  readonly event: string;
  readonly resource: string;
  readonly subscription?: string;
}

/** Which of a stream's events are replaceable. The first rule that fits counts. */
export interface Rules {
  readonly progress: readonly ConflationRule[];
  readonly lowPriority: readonly LowPriorityRule[];
}

/** One key of a group, or all of them. */
export interface EndOfProgress {
  readonly group: string;
  readonly key?: string;
}

export interface Lossless {
  readonly kind: "lossless";
  /** What is held and must be sent first: of some keys, or all of it. */
  readonly ends: readonly EndOfProgress[] | "all";
}

export type EventClass = Replaceable | Lossless;

export const LOSSLESS: Lossless = { kind: "lossless", ends: [] };

/**
 * The rules of both HTTP and MCP. `event/progress` comes as a named event, or as a JSON-RPC method
 * with its fields in `params`.
 */
export const SHARED_RULES: readonly ConflationRule[] = ["/params", ""].map((root) => ({
  event: "event/progress",
  key: `${root}/jobId`,
  value: `${root}/percent`,
  stage: `${root}/stage`,
  ends: ["event/completed", "event/failed"],
}));

function read(json: unknown, pointer: string | undefined): unknown {
  return pointer === undefined ? undefined : valueAt(json, pointer);
}

/** Reads a value as JSON text, because the token 1 and the token "1" are different. */
function readLabel(json: unknown, pointer: string | undefined): string | undefined {
  const value = read(json, pointer);
  try {
    return value === undefined || value === null ? undefined : JSON.stringify(value);
  } catch {
    // Nested too deeply to be written again.
    return undefined;
  }
}

function readPercent(json: unknown, rule: ConflationRule): number | undefined {
  const value = read(json, rule.value);
  const total = rule.total === undefined ? 100 : read(json, rule.total);
  if (typeof value !== "number" || typeof total !== "number" || total <= 0) return undefined;
  return (value * 100) / total;
}

/** Reads an ISO date, or seconds or milliseconds since 1970, which are a thousandfold apart. */
function readTimeMs(json: unknown, pointer: string | undefined): number | undefined {
  const time = read(json, pointer);
  if (typeof time === "number") return time < 1e11 ? time * 1000 : time;
  return (typeof time === "string" && Date.parse(time)) || undefined;
}

function asProgress(json: unknown, rule: ConflationRule): Replaceable | undefined {
  const key = rule.key === undefined ? "" : readLabel(json, rule.key);
  if (key === undefined || key.length > KEY_CHARS_MAX) return undefined;
  const stage = readLabel(json, rule.stage);
  return {
    kind: "progress",
    group: rule.event,
    key,
    percent: readPercent(json, rule),
    stage: stage && stage.length > KEY_CHARS_MAX ? detach(stage.slice(0, KEY_CHARS_MAX)) : stage,
    bornAtMs: readTimeMs(json, rule.time),
  };
}

function asLowPriority(json: unknown, rule: LowPriorityRule): Replaceable | undefined {
  const resource = readLabel(json, rule.resource);
  if (resource === undefined) return undefined;
  const key = `${resource}\n${readLabel(json, rule.subscription) ?? ""}`;
  return key.length > KEY_CHARS_MAX ? undefined : { kind: "low-priority", group: rule.event, key };
}

/** Finds any of the rules' names, or of `others`, in undecoded events. An escape could spell any name. */
export function concernsOf(
  rules: Rules,
  others: readonly string[] = [],
): (text: string) => boolean {
  const names = [
    ...rules.progress.flatMap(({ event, ends = [] }) => [event, ...ends]),
    ...rules.lowPriority.map(({ event }) => event),
  ];
  const inJson = names.map((name) => JSON.stringify(name).slice(1, -1));
  const words = [...new Set([...names, ...inJson, ...others, "\\u", "\\/"])];
  return (text) => words.some((word) => text.includes(word));
}

/** Classifies an event. Whatever no rule recognises is lossless. */
export function classify({ name, json }: StreamEvent, rules: Rules): EventClass {
  const record = isRecord(json) ? json : {};
  // A JSON-RPC request awaits an answer, whatever its method.
  if ("method" in record && "id" in record && "jsonrpc" in record) return LOSSLESS;
  const names = [name, record.type, record.method];

  const ended = rules.progress.filter(({ ends }) => ends?.some((end) => names.includes(end)));
  if (ended.length > 0) {
    const keyed = ended.flatMap(({ event: group, key: pointer }) => {
      const key = readLabel(json, pointer);
      return key === undefined ? [] : [{ group, key }];
    });
    // An ending that names no key could be anyone's.
    const ends = ended.flatMap<EndOfProgress>(({ event: group }) => {
      const named = keyed.filter((ending) => ending.group === group);
      return named.length > 0 ? named : [{ group }];
    });
    return { kind: "lossless", ends };
  }

  for (const rule of rules.progress) {
    const progress = names.includes(rule.event) && asProgress(json, rule);
    if (progress) return progress;
  }
  for (const rule of rules.lowPriority) {
    const update = names.includes(rule.event) && asLowPriority(json, rule);
    if (update) return update;
  }
  return LOSSLESS;
}
