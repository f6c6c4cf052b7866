import OpenAI, { RateLimitError } from "openai";
import * as z from "zod";
import { formatCount } from "../../scripts/lib/format.ts";
import type { Chapter } from "../chapter.ts";

const CALLS = 50;
const OUTPUT_CAP = 1000;

const limitsSchema = z.object({ limits: z.tuple([z.object({ remaining: z.number() })]) });

async function readBalance(gatewayUrl: string, token: string): Promise<number> {
  const headers = { authorization: `Bearer ${token}` };
  const response = await fetch(`${gatewayUrl}/_sluice/v1/limits`, { headers });
  return limitsSchema.parse(await response.json()).limits[0].remaining;
}

/** Resolves to the tokens that the upstream reported, or to the refusal. */
async function ask(client: OpenAI): Promise<number | RateLimitError> {
  try {
    const { usage } = await client.chat.completions.create({
      model: "stand-in",
      messages: [{ role: "user", content: "What does a sluice gate do?" }],
      max_completion_tokens: OUTPUT_CAP,
    });
    return usage?.total_tokens ?? NaN;
  } catch (error) {
    if (error instanceof RateLimitError) return error;
    throw error;
  }
}

export const budget: Chapter = {
  title: "A token budget under simultaneous calls",
  async play(stage) {
    const apiKey = await stage.token("writer");
    const client = new OpenAI({ baseURL: `${stage.gatewayUrl}/v1`, apiKey });
    const before = await readBalance(stage.gatewayUrl, apiKey);
    stage.say("The official OpenAI client calls a stand-in server, which has no model behind it.");
    stage.say(
      `With ${formatCount(before)} tokens left, it makes ${CALLS} calls at once, ` +
        `each for up to ${formatCount(OUTPUT_CAP)}.`,
    );

    const outcomes = await Promise.all(Array.from({ length: CALLS }, () => ask(client)));
    const usages = outcomes.filter((outcome) => typeof outcome === "number");
    const refusals = outcomes.filter((outcome) => outcome instanceof RateLimitError);
    stage.say(`${usages.length} answered, ${refusals.length} refused`);
    if (refusals[0]) stage.say(`  the first RateLimitError: ${refusals[0].message}`);

    const reported = usages.reduce((sum, tokens) => sum + tokens, 0);
    const after = await readBalance(stage.gatewayUrl, apiKey);
    stage.say(
      `The upstream reported ${formatCount(reported)} tokens, ` +
        `and the balance fell by ${formatCount(before - after)}, to ${formatCount(after)}.`,
    );
  },
};
