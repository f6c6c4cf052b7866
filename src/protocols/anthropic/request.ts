import { asName, valueAt, type JsonRecord } from "../../http/json.ts";
import { firstSet, type Media, type PromptGrammar } from "../../llm/input.ts";
import { endpointPattern, type Endpoint } from "../../llm/request.ts";

const PATH = endpointPattern("/messages(/count_tokens)?");

export function endpointOf(path: string): Endpoint | undefined {
  const match = PATH.exec(path);
  if (!match) return undefined;
  return match[1] ? { kind: "count" } : { kind: "generate", caps: [["max_tokens"]] };
}

function mediaOf(part: JsonRecord): Media | undefined {
  if (part.type === "image") return "image";
  const isText = ["text", "content"].includes(asName(valueAt(part, "/source/type")) ?? "");
  return part.type === "document" && !isText ? "file" : undefined;
}

const FREE_FORM = new Set(["input_schema", "input_examples", "input", "schema", "metadata"]);

export const prompt: PromptGrammar = {
  members: ["system", "messages", "tools", "output_format", "output_config"],
  freeForm: FREE_FORM,
  mediaOf,
  stateIn: (part) => firstSet(part, ["file_id", "container"]),
};
