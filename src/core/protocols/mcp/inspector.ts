import { concat, toBytes } from "../../../lib/util/bytes.ts";
import { withoutLines, type StreamEvent } from "../../streams/event.ts";
import type { ConflationRule } from "../../streams/options.ts";
import type { Inspector } from "../../streams/pipeline.ts";
import { classify, concernsOf, LOSSLESS, SHARED_RULES, type Rules } from "../../streams/rules.ts";
import type { StreamContext } from "../protocol.ts";
import { BATCH_MESSAGES_MAX, isId, isResponse, type Id } from "./message.ts";

const RULES: readonly ConflationRule[] = [
  {
    event: "notifications/progress",
    key: "/params/progressToken",
    value: "/params/progress",
    total: "/params/total",
  },
  ...SHARED_RULES,
];

const LOW_PRIORITY_RULES: Rules["lowPriority"] = [
  {
    event: "notifications/resources/updated",
    resource: "/params/uri",
    subscription: "/params/_meta/io.modelcontextprotocol~1subscriptionId",
  },
];

/**
 * Points an `endpoint` event at the gateway. The old transport's client refuses to post to any
 * origin but the one that it called.
 */
function rewriteEndpoint({ bytes, data = "" }: StreamEvent, context: StreamContext): Uint8Array {
  const base = `http://upstream${context.upstreamPath}`;
  if (!URL.canParse(data, base)) return bytes;
  const { pathname, search } = new URL(data, base);
  const { addedPrefix, strippedPrefix } = context;
  const isInside = `${pathname}/`.startsWith(`${addedPrefix}/`);
  const address = strippedPrefix + pathname.slice(isInside ? addedPrefix.length : 0) + search;
  if (address === data) return bytes;
  const fields = withoutLines(bytes, (line) => line === "" || line.startsWith("data"));
  return concat([fields, toBytes(`data: ${address}\n\n`)]);
}

export function createInspector(
  routeRules: readonly ConflationRule[],
  context: StreamContext,
): Inspector {
  const rules = { progress: [...routeRules, ...RULES], lowPriority: LOW_PRIORITY_RULES };
  const answered: Id[] = [];
  return {
    inspect(event) {
      if (event.name === "endpoint") return { ...LOSSLESS, bytes: rewriteEndpoint(event, context) };
      const responses = [event.json].flat().filter(isResponse);
      for (const { id } of responses) {
        if (isId(id) && answered.length < BATCH_MESSAGES_MAX) answered.push(id);
      }
      // A response names no token, and a batch may hold newer progress: both go behind all that is held.
      const endsAll = responses.length > 0 || Array.isArray(event.json);
      return endsAll ? { kind: "lossless", ends: "all" } : classify(event, rules);
    },
    isConcerned: concernsOf(rules, ["endpoint", '"result"', '"error"']),
    findings: () => ({ answered }),
  };
}
