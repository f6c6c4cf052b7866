import type { Surcharge } from "../../cost/surcharge.ts";
import { STANDARD_TIER, tierOf } from "../../cost/usage-details.ts";
import { each } from "./grammar.ts";

const UNSEEN_FEE: Surcharge = { kind: "unseenFee" };
const WEB_SEARCH: Surcharge = { kind: "fee", fee: "webSearch" };
const DISCOUNTED_TIERS = new Set(["flex", "batch"]);

type Rule = Surcharge | ((value: string | undefined) => Surcharge | undefined);

function tier(value: string | undefined): Surcharge | undefined {
  // A tier that is not given as a name is none that has a price.
  const name = tierOf(value ?? "unnamed");
  const isDearer = name !== undefined && name !== STANDARD_TIER && !DISCOUNTED_TIERS.has(name);
  return isDearer ? { kind: "tier", tier: name } : undefined;
}

const when =
  (pattern: RegExp, surcharge: Surcharge): Rule =>
  (value = "") =>
    pattern.test(value) ? surcharge : undefined;

/** By the name of a field or a type of tool. Those that are missing here cost only their tokens. */
const RULES = new Map<string, Rule>([
  ...each(tier, "service_tier serviceTier speed"),
  ["inference_geo", when(/^(?!global$)/, { kind: "unpriced" })],
  ["ttl", when(/^1h$/, { kind: "hourCache" })],
  ["modalities", when(/^audio$/, { kind: "audioOutput" })],
  ["file_search", { kind: "fee", fee: "fileSearch" }],
  ["web_search_options", { ...WEB_SEARCH, isCertain: true }],
  ...each(WEB_SEARCH, "web_search openrouter:web_search googleSearch googleSearchRetrieval"),
  ["shell", when(/^container/, UNSEEN_FEE)],
  ["model", UNSEEN_FEE],
  ["plugins", when(/^(?:web|web-fetch|file-parser)$/, UNSEEN_FEE)],
  ...each(
    UNSEEN_FEE,
    `browser_search builtin_function code_execution code_interpreter compound_custom
    enable_search enterpriseWebSearch exaAiSearch googleMaps openrouter:bash
    openrouter:shell openrouter:web_fetch parallelAiSearch search_parameters x_search`,
  ),
]);

/** What follows the name of a tool's type in each of its versions. */
const VERSION = /(?:_preview)?(?:_\d[\d_]*)?$/;

/** The surcharge that a field or a type of tool selects. `name` is as the protocol's tables spell it. */
export function surchargeOf(name: string, value: string | undefined): Surcharge | undefined {
  const rule = RULES.get(name.replace(VERSION, ""));
  return typeof rule === "function" ? rule(value) : rule;
}
