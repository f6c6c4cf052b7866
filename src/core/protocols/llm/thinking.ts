import { setMember } from "../../../lib/http/json-edit.ts";
import type { JsonRecord } from "../../../lib/util/json.ts";
import { memberAt, type MemberPath } from "./caps.ts";
import { words } from "./grammar.ts";

/** The least thinking budget that Anthropic accepts. */
const THINKING_TOKENS_MIN = 1024;
/** The least cap that the Responses API accepts. */
const OUTPUT_CAP_MIN = 16;

const GOOGLE_PATHS = ["thinkingConfig", "thinking_config"].flatMap((config) =>
  ["thinkingBudget", "thinking_budget"].map((budget) => `${config}.${budget}`),
);
/** Where Anthropic, OpenRouter, Alibaba, vLLM and Google look for a thinking budget. */
const PATHS: readonly MemberPath[] = [
  ...words("thinking.budget_tokens reasoning.max_tokens thinking_budget thinking_token_budget"),
  ...words("generationConfig generation_config google extra_body.google").flatMap((parent) =>
    GOOGLE_PATHS.map((path) => `${parent}.${path}`),
  ),
].map((path) => path.split("."));

/** What a request sets aside for thinking, which counts toward its cap. */
export interface Thinking {
  /** The least cap under which the request is still valid, and has room for an answer. */
  readonly capMin: number;
  /** Changes the body so that thinking takes at most half of `cap`. */
  readonly fitUnder: (text: string, cap: number) => string;
}

function thinkingOf(budgets: readonly (readonly [MemberPath, number])[]): Thinking {
  const least = budgets.map(([, tokens]) => Math.min(tokens, THINKING_TOKENS_MIN));
  return {
    capMin: Math.max(OUTPUT_CAP_MIN, 2 * Math.max(...least)),
    fitUnder(text, cap) {
      const lowered = Math.max(THINKING_TOKENS_MIN, Math.floor(cap / 2));
      return budgets
        .filter(([, tokens]) => tokens > lowered)
        .reduce((body, [where]) => setMember(body, where, lowered), text);
    },
  };
}

export function readThinking(body: JsonRecord): Thinking {
  return thinkingOf(
    PATHS.flatMap((where) => {
      const tokens = body[where[0] ?? ""] ? memberAt(body, where) : undefined;
      return typeof tokens === "number" && tokens > 0 ? [[where, Math.ceil(tokens)] as const] : [];
    }),
  );
}
