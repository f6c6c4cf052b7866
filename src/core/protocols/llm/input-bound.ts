import type { JsonBody } from "../../../lib/http/json-body.ts";
import { toBytes } from "../../../lib/util/bytes.ts";
import { isRecord, valueAt, type JsonRecord } from "../../../lib/util/json.ts";
import type { Finding } from "../protocol.ts";
import { nameIn, words, type RequestGrammar } from "./grammar.ts";

/** What a provider's template may say about tools. */
const TOOL_TEMPLATE_TOKENS = 1000;

/** The fields that have the provider search, run tools or write a prompt of its own. */
const ADDS_INPUT = new Set(
  words(`chat_template compaction compound_custom container enable_search mcp_servers multi_agent
    plugins search_mode search_options search_parameters web_search_options`),
);
/** The models that search without being asked to. */
const SEARCHING_MODEL = /search|sonar|compound|:online/i;

/**
 * The most tokens that a request's text can come to. No tokenizer makes more than one of a byte,
 * and the JSON around each message is longer than the provider's marks around it.
 */
export function textTokensMax({ text, value, abridged }: JsonBody<JsonRecord>): number {
  const tools = [value.tools ?? value.functions ?? []].flat();
  // The caller's own tools share one preamble. Each of the provider's has a description besides.
  const builtIn = tools.filter((tool) => isRecord(tool) && Object.keys(tool).every(definesNothing));
  const templates = tools.length > 0 ? 1 + builtIn.length : 0;
  const bytes = abridged?.originalLength ?? toBytes(text).length;
  return bytes + templates * TOOL_TEMPLATE_TOKENS;
}

/** Whether a tool's key is none of those in which a caller defines a tool of its own. */
function definesNothing(key: string): boolean {
  return !/^(?:function|custom$|parameters$|input_schema$|description$)/.test(key);
}

function hasAttachment(value: unknown, grammar: RequestGrammar): boolean {
  if (Array.isArray(value)) return value.some((item) => hasAttachment(item, grammar));
  if (!isRecord(value)) return false;
  if (grammar.mediaOf(value) || value.image_url || value.images) return true;
  return Object.values(value).some((member) => hasAttachment(member, grammar));
}

export function isHostedTool({ name }: Finding, grammar: RequestGrammar): boolean {
  return grammar.tools.get(nameIn(grammar, name)) === "price";
}

/**
 * Whether the model may read more than the request's text: an attachment, stored state, or what a
 * tool of the provider's finds. So may it under a field that the gateway does not know.
 */
export function mayFillContext(
  body: JsonRecord,
  model: string,
  findings: readonly Finding[],
  grammar: RequestGrammar,
): boolean {
  const addsInput = (finding: Finding): boolean =>
    finding.kind === "price"
      ? ADDS_INPUT.has(finding.name) || isHostedTool(finding, grammar)
      : finding.kind !== "cap" && finding.name !== "background";
  const { tools: _, ...rest } = body;
  // In this mode OpenAI runs the model several times, and bills what each run reads.
  if (valueAt(body, "/reasoning/mode") === "pro") return true;
  return SEARCHING_MODEL.test(model) || findings.some(addsInput) || hasAttachment(rest, grammar);
}
