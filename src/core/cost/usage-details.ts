/** The kinds of token that are priced apart. No token is counted in two of them. */
export const KINDS = ["input", "cached", "cacheWrite", "output"] as const;
export type Tokens = Readonly<Record<(typeof KINDS)[number], number>>;

/**
 * The parts of each kind of token that a model may price apart. A part's tokens are counted in
 * their kind too, and in no other part.
 */
export const PARTS = {
  input: ["audioInput", "imageInput", "videoInput"],
  cached: ["audioCached", "imageCached"],
  cacheWrite: ["hourCacheWrite"],
  output: ["audioOutput", "imageOutput", "videoOutput", "reasoning", "citations"],
} as const;
export type Part = (typeof PARTS)[keyof typeof PARTS][number];

/** The tools that a provider bills by the use. */
export const FEES = ["webSearch", "fileSearch"] as const;
export type Fee = (typeof FEES)[number];

/** The tokens in each part, and the uses of each tool. */
export type Counts = Readonly<Partial<Record<Part | Fee, number>>>;

/** What a call's price depends on, besides its four kinds of token. */
export interface UsageDetails extends Counts {
  /** The service tier that the provider says it served. */
  readonly tier?: string;
  /** The longest prompt, where the call's tokens are the sum of several prompts. */
  readonly promptTokens?: number;
  /** What an image tool's own model used. It is part of the call's tokens. */
  readonly imageTool?: { readonly tokens: Tokens; readonly counts: Counts };
  /** The images that such a tool made, for an answer that leaves out their tokens. */
  readonly images?: number;
}

export const STANDARD_TIER = "standard";
const STANDARD_NAMES = new Set(["default", "standard_only", "on_demand", "provisioned_throughput"]);

/** One name for each tier, whichever provider spells it. `auto` leaves the choice open. */
export function tierOf(name: string): string | undefined {
  const tier = name.toLowerCase().replace(/^(?:service_tier_|traffic_type_|on_demand_)/, "");
  if (tier === "auto" || tier === "unspecified") return undefined;
  return STANDARD_NAMES.has(tier) ? STANDARD_TIER : tier;
}
