import { editItems, setMember } from "../../../lib/http/json-edit.ts";
import { asName, isRecord, type JsonRecord } from "../../../lib/util/json.ts";

/** How often a tool that the provider runs may be used under a budget, unless the caller says. */
const TOOL_USES_DEFAULT = 10;
/** The uses that are held for a tool whose limit is null, for as long as that is left as it is. */
const TOOL_USES_UNLIMITED = 100;
/** The most times that Anthropic calls the model for one request. It then pauses the turn. */
const MODEL_CALLS_MAX = 11;

/** How far the tools that the provider runs can go in one request. */
export interface ToolUses {
  /** The most uses, of all tools together. */
  readonly count: number;
  /** The further uses of tools whose limit is null, which is replaced only if the call `isLowered`. */
  readonly spare?: number;
  /** How many times the model may write up to its cap. */
  readonly rounds: number;
  /** Changes the body so that the provider stops at `count`, as far as it has a field for that. */
  readonly enforce: (text: string, isLowered?: boolean) => string;
}

/** Reads the limit on uses from a request that has a tool which the provider runs. */
export type ReadToolUses = (body: JsonRecord) => ToolUses;

export const NO_TOOL_USES: ToolUses = { count: 0, rounds: 1, enforce: (text) => text };
/** The uses that are assumed where an endpoint has no field to limit them. */
export const ASSUMED_TOOL_USES: ToolUses = { ...NO_TOOL_USES, count: TOOL_USES_DEFAULT };

const isLimit = (value: unknown): value is number =>
  Number.isSafeInteger(value) && Number(value) >= 0;

const writeMaxToolCalls = (text: string): string =>
  setMember(text, ["max_tool_calls"], TOOL_USES_DEFAULT);

/** The Responses API has one limit for all tools, and one cap for the whole answer. */
export const readMaxToolCalls: ReadToolUses = ({ max_tool_calls: count }) =>
  isLimit(count)
    ? { ...NO_TOOL_USES, count }
    : { ...ASSUMED_TOOL_USES, enforce: writeMaxToolCalls };

const TAKES_MAX_USES = /^(?:web_search|web_fetch|advisor)_\d+$/;

/** Made apart from the parsed body, which the closure would otherwise keep in memory. */
function maxUsesWriter(missing: readonly number[], nulls: readonly number[]): ToolUses["enforce"] {
  return (text, isLowered) => {
    const indices = new Set(isLowered ? [...missing, ...nulls] : missing);
    const write = (tool: string, index: number): string =>
      indices.has(index) ? setMember(tool, ["max_uses"], TOOL_USES_DEFAULT) : tool;
    return indices.size > 0 ? editItems(text, "tools", write) : text;
  };
}

/** Anthropic has a limit for each tool, and applies the cap anew after each use. */
export const readMaxUses: ReadToolUses = ({ tools }) => {
  const missing: number[] = [];
  const nulls: number[] = [];
  let count = 0;
  for (const [index, tool] of (Array.isArray(tools) ? tools : []).entries()) {
    if (!isRecord(tool) || !TAKES_MAX_USES.test(asName(tool.type) ?? "")) continue;
    if (!isLimit(tool.max_uses)) (tool.max_uses === null ? nulls : missing).push(index);
    count += isLimit(tool.max_uses) ? tool.max_uses : TOOL_USES_DEFAULT;
  }
  const enforce = maxUsesWriter(missing, nulls);
  const spare = nulls.length * (TOOL_USES_UNLIMITED - TOOL_USES_DEFAULT);
  return { count: count || TOOL_USES_DEFAULT, spare, rounds: MODEL_CALLS_MAX, enforce };
};
