import { readFileSync } from "node:fs";

const KINDS = ["English", "Ukrainian", "Chinese", "Code", "JSON"];

/** Model-written samples. Fit the estimate to `tuning` only, so that `held-out` stays a fair test. */
export function sampleTexts(set: "tuning" | "held-out"): { kind: string; text: string }[] {
  return KINDS.map((kind) => ({
    kind,
    text: readFileSync(`tools/bench/texts/${set}/${kind.toLowerCase()}.txt`, "utf8"),
  }));
}
