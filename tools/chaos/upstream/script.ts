// What the upstream says to a call. It follows from the call alone, so the client can tell what was sent.
import { Dice } from "../dice.ts";
import { EVENT_BYTES_MAX, isChat, OUTPUT_TOKENS_MAX, PROGRESS_BYTES_MAX } from "../policy.ts";
import type { Call, Visit } from "../record.ts";

export const FLOOD_BYTES = 64 * 1024 * 1024;
const FLOOD_EVENT_BYTES = 32 * 1024;
const INPUT_TOKENS = 1;

/** `text` has one character for each byte. */
export interface ScriptedEvent {
  readonly text: string;
  /** Set on progress. */
  readonly key?: string;
  /** The key whose latest progress must have arrived before this event. */
  readonly ends?: string;
  /** The gateway is to leave it out: progress that is too large, or usage that only it asked for. */
  readonly isWithheld?: boolean;
}

const bytesOf = (json: object): string => Buffer.from(JSON.stringify(json)).toString("latin1");

export const asksForUsage = (call: Call): boolean => call.seed % 2 === 0;

/** Never above the reservation, so no debt excuses an excess. */
export const tokensOf = (call: Call): number => OUTPUT_TOKENS_MAX - (call.seed % 60);

export function usageOf(call: Call): object {
  const unbilled = { input: INPUT_TOKENS, output: tokensOf(call) - INPUT_TOKENS };
  const { input, output } = call.visits.at(-1)?.bill ?? unbilled;
  return { prompt_tokens: input, completion_tokens: output, total_tokens: input + output };
}

/** Any bytes but those that end a line. */
export function rubbish(dice: Dice): string {
  const codes = Array.from({ length: dice.between(1, 200) }, () => dice.between(0, 255));
  return `?${String.fromCharCode(...codes).replace(/[\r\n]/g, "?")}`;
}

function floodOf<Part>(partOf: (text: string) => Part): Part[] {
  const filler = "x".repeat(FLOOD_EVENT_BYTES);
  const length = FLOOD_BYTES / FLOOD_EVENT_BYTES;
  return Array.from({ length }, (_, at) => partOf(`${at} ${filler}`));
}

interface Dialect {
  readonly lossless: (text: string) => object;
  readonly progress?: (key: string, percent: number, note: string) => object;
  readonly end?: (key: string) => object;
}

const JOB_EVENTS: Dialect = {
  lossless: (text) => ({ type: "log", text }),
  progress: (jobId, percent, note) => ({ type: "job.progress", jobId, percent, note }),
  end: (jobId) => ({ type: "job.completed", jobId }),
};

const MCP: Dialect = {
  lossless: (data) => ({ jsonrpc: "2.0", method: "notifications/message", params: { data } }),
  progress: (progressToken, progress, message) => ({
    jsonrpc: "2.0",
    method: "notifications/progress",
    params: { progressToken, progress, total: 100, message },
  }),
  end: () => ({ jsonrpc: "2.0", id: 1, result: { content: [] } }),
};

const CHAT: Dialect = { lossless: (content) => ({ choices: [{ index: 0, delta: { content } }] }) };

/** The body of a plain answer, in the parts in which it is written. */
export function replyOf(call: Call, { manner, tenant }: Visit): string[] {
  const dice = new Dice(call.seed);
  if (manner === "flood") return floodOf((text) => text);
  if (manner === "rubbish") return [rubbish(dice)];
  const text = JSON.stringify({
    mark: `${tenant}/${call.id}`,
    padding: "x".repeat(dice.chance(0.05) ? 40_000 : 20),
    ...(isChat(call.route) && { choices: [], usage: usageOf(call) }),
    ...(call.route === "mcp" && { jsonrpc: "2.0", id: 1, result: {} }),
  });
  return dice.chance(0.5) ? [text] : [text.slice(0, -10), text.slice(-10)];
}

export function scriptOf(call: Call): ScriptedEvent[] {
  const dice = new Dice(call.seed);
  const { lossless, progress, end } =
    call.route === "mcp" ? MCP : isChat(call.route) ? CHAT : JOB_EVENTS;
  const framed = (data: string): string =>
    call.route === "lines" ? `${data}\n` : `data: ${data}\n\n`;
  const event = (json: object): string => framed(bytesOf(json));

  if (call.upstream === "flood") return floodOf((text) => ({ text: framed(text) }));

  const keys = call.route === "mcp" ? ["a"] : ["a", "b"];
  const events = Array.from({ length: dice.between(3, 40) }, (_, at): ScriptedEvent => {
    if (progress && dice.chance(0.6)) {
      const key = dice.pick(keys);
      const isWithheld = dice.chance(0.01);
      const note = isWithheld ? "x".repeat(PROGRESS_BYTES_MAX) : "";
      return { text: event(progress(key, at, note)), key, isWithheld };
    }
    if (call.upstream === "rubbish") return { text: framed(rubbish(dice)) };
    const padding = "x".repeat(
      dice.chance(0.02) && call.route !== "billed" ? dice.between(4000, 20_000) : 0,
    );
    return { text: event(lossless(`${call.id}.${at} ґанок 水 ${padding}`)) };
  });
  if (call.upstream === "huge event")
    events.push({ text: event(lossless("x".repeat(EVENT_BYTES_MAX))) });
  if (end) return [...events, ...keys.map((ends) => ({ text: event(end(ends)), ends }))];
  return [
    ...events,
    { text: event({ choices: [{ index: 0, delta: {}, finish_reason: "stop" }] }) },
    { text: event({ choices: [], usage: usageOf(call) }), isWithheld: !asksForUsage(call) },
    { text: framed("[DONE]") },
  ];
}
