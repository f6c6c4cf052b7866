import type { JsonRecord } from "../../../lib/util/json.ts";
import { each, type RequestGrammar, type Rule } from "../llm/grammar.ts";
import { request } from "./fields.ts";

/** A request for images has fields of its own, and its `background` is not that of a response. */
export const imageRequest: RequestGrammar = {
  ...request,
  fields: new Map<string, Rule>([
    ...each(
      "harmless",
      `background complexity frame_count frame_duration_ms moderation n output_compression
      output_format partial_images prompt quality response_format safety_identifier size stream
      style user`,
    ),
    ["model", request.fields.get("model") ?? "harmless"],
  ]),
  prompt: ["prompt"],
};

/** The patches along an image's longer side, as gpt-image-2 counts them, and the most tokens of gpt-image-1. */
const QUALITIES = new Map<unknown, { readonly patches: number; readonly tokensMin: number }>([
  ["low", { patches: 16, tokensMin: 408 }],
  ...each({ patches: 48, tokensMin: 1584 }, "medium standard"),
  ...each({ patches: 96, tokensMin: 6240 }, "auto hd high"),
]);
/** What is assumed of any other quality, such as `max`: four times the tokens of `high`. */
const FINEST = { patches: 192, tokensMin: 0 };
/** With `size` left to it, a model draws about 1536 by 1024 pixels, in any shape. */
const AUTO_SIDE = 1254;
/** A patch takes half a token, and one more for each 4 million pixels of the image. */
const PATCH_PIXELS = { base: 2e6, perToken: 4e6 };
const SIZE = /^\s*([1-9]\d{0,4})\s*x\s*([1-9]\d{0,4})\s*$/i;

const PARTIAL_IMAGE_TOKENS = 100;
const PARTIAL_IMAGES_MAX = 3;
/** Some models write text before they draw. */
const TEXT_TOKENS = 500;
const FRAMES_DEFAULT = 9;
const FRAMES_MAX = 64;

function framesOf({ output_format: format, frame_count: count }: JsonRecord): number {
  if (typeof count === "number") return Math.min(Math.max(1, Math.ceil(count)), FRAMES_MAX);
  if ((count ?? undefined) !== undefined) return FRAMES_MAX;
  return format === "gif" ? FRAMES_DEFAULT : 1;
}

/** The most output tokens of one image. The request has no cap, so they follow from its quality and size. */
export function imageTokensMax(body: JsonRecord): number {
  const { patches, tokensMin } = QUALITIES.get(body.quality ?? "auto") ?? FINEST;
  const size = typeof body.size === "string" ? SIZE.exec(body.size) : null;
  const [width = AUTO_SIDE, height = AUTO_SIDE] = size?.slice(1).map(Number) ?? [];
  const across = Math.ceil((patches * Math.min(width, height)) / Math.max(width, height));
  const pixels = PATCH_PIXELS.base + width * height;
  const drawn = Math.ceil((patches * across * pixels) / PATCH_PIXELS.perToken);
  const previews = body.partial_images ? PARTIAL_IMAGES_MAX * PARTIAL_IMAGE_TOKENS : 0;
  return Math.max(drawn, tokensMin) * framesOf(body) + previews + TEXT_TOKENS;
}
