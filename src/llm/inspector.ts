import { JSON_DEPTH_MAX } from "../http/json-body.ts";
import { asName, isRecord, type JsonRecord } from "../http/json.ts";
import type { StreamEvent } from "../streams/event.ts";
import type { Inspector } from "../streams/pipeline.ts";
import { LOSSLESS } from "../streams/rules.ts";
import { estimateTokens } from "./estimate.ts";
import { CHOICES_MAX } from "./request.ts";
import { UsageTally, type UsageGrammar } from "./tally.ts";

/** What one event of a stream says. */
export interface EventReading {
  readonly usage?: unknown;
  /** The part that holds newly generated text. */
  readonly output?: unknown;
  /** The answer is complete, or has ended on the provider's own error. */
  readonly isLast?: boolean;
  /** The choices that it is about. The answer is also complete once each has finished. */
  readonly choices?: readonly { readonly index: unknown; readonly isFinished: boolean }[];
  /** It carries nothing but usage. */
  readonly isUsageOnly?: boolean;
}

/** How one provider's answers show their usage. */
export interface AnswerGrammar {
  readonly usage: UsageGrammar;
  readEvent(json: JsonRecord, event: StreamEvent): EventReading;
}

const NOT_OUTPUT = new Set(["role", "type", "id", "data", "signature", "thoughtSignature"]);
const DONE = /^(?:data: ?)?\[DONE\]$/;

function countOutput(output: unknown, depth = 0): number {
  if (typeof output === "string") return estimateTokens(output);
  if (typeof output !== "object" || output === null || depth > JSON_DEPTH_MAX) return 0;
  const parts = Object.entries(output).filter(([key]) => !NOT_OUTPUT.has(key));
  return parts.reduce((sum, [, part]) => sum + countOutput(part, depth + 1), 0);
}

export function createInspector(dialect: AnswerGrammar, hidesUsage: boolean): Inspector {
  const tally = new UsageTally(dialect.usage);
  const finished = new Map<number, boolean>();
  let hasEnded = false;
  const isComplete = (): boolean =>
    hasEnded || (finished.size > 0 && [...finished.values()].every(Boolean));
  /** Whether no output has come since the last usage. */
  let isUsageCurrent = false;
  return {
    inspect(event) {
      const reading = isRecord(event.json) ? dialect.readEvent(event.json, event) : {};
      tally.note(reading.usage);
      const outputTokens = countOutput(reading.output);
      tally.outputTokensSeen += outputTokens;
      for (const { index, isFinished } of reading.choices?.slice(0, CHOICES_MAX) ?? []) {
        const slot = (Number(asName(index)) >>> 0) % CHOICES_MAX;
        finished.set(slot, isFinished || finished.get(slot) === true);
      }
      hasEnded ||= reading.isLast === true || DONE.test(event.data ?? "");
      if (isRecord(reading.usage)) isUsageCurrent = true;
      else if (outputTokens > 0) isUsageCurrent = false;
      return hidesUsage && reading.isUsageOnly ? { kind: "hidden" } : LOSSLESS;
    },
    // The SDKs take any clean close for a finished answer. Some servers end on an unfinished [DONE].
    mayEndOn: (rest) => DONE.test(rest) || (isComplete() && rest === ""),
    findings() {
      tally.isFinal = isUsageCurrent && isComplete();
      return { evidence: tally.evidence() };
    },
  };
}
