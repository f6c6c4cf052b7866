// `npm run bench:estimate`: the error of the gateway's token estimate against real tokenizers.
import { countTokens as countCl100k } from "gpt-tokenizer/encoding/cl100k_base";
import { countTokens as countO200k } from "gpt-tokenizer/encoding/o200k_base";
import * as z from "zod";
import { estimateTokens } from "../../src/core/protocols/llm/estimate.ts";
import { readOptions } from "../scripts/lib/command.ts";
import { formatCount } from "../scripts/lib/format.ts";
import { markdownTable } from "./table.ts";
import { sampleTexts } from "./texts.ts";

const percent = new Intl.NumberFormat("en-US", { style: "percent", signDisplay: "exceptZero" });

const options = readOptions(
  { texts: z.enum(["held-out", "tuning"]).default("held-out") },
  "npm run bench:estimate -- [--texts held-out|tuning]",
);

const rows = sampleTexts(options.texts).map(({ kind, text }) => {
  const estimate = estimateTokens(text);
  const comparisons = [countO200k(text), countCl100k(text)].flatMap((tokens) => [
    formatCount(tokens),
    percent.format(estimate / tokens - 1),
  ]);
  return [kind, formatCount(text.length), formatCount(estimate), ...comparisons];
});
const header = ["Text", "Characters", "Estimate", "o200k_base", "Error", "cl100k_base", "Error"];
console.log(markdownTable(header, rows));
