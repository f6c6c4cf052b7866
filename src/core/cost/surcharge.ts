import type { Fee } from "./usage-details.ts";

/** Something that a request selects, and that its provider bills above the model's standard rates. */
export type Surcharge =
  | { readonly kind: "tier"; readonly tier: string }
  | { readonly kind: "hourCache" | "audioOutput" }
  /** `isCertain` says that the tool runs once, whatever the answer shows. */
  | { readonly kind: "fee"; readonly fee: Fee; readonly isCertain?: boolean }
  | { readonly kind: "imageTool"; readonly model: string | undefined }
  /** A tool's fee that no answer shows, such as a container's time. */
  | { readonly kind: "unseenFee" }
  /** What no price can say, such as the higher rates of inference in one region. */
  | { readonly kind: "unpriced" };
