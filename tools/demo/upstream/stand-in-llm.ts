// A stand-in for an OpenAI-compatible server. No model is behind it: whatever it is asked, it
// repeats one sentence, and it calls each word a token.
import { randomUUID } from "node:crypto";
import type { Context } from "hono";
import { streamSSE } from "hono/streaming";
import * as z from "zod";
import { pacedSteps } from "./work.ts";

const SENTENCE = "This is a stand-in, not a language model. ".split(/(?<= )/);
const ANSWER_TOKENS = 200;
const TOKENS_PER_SECOND = 100;

const outputCap = z.int().positive().nullish();
const chatSchema = z.object({
  model: z.string(),
  messages: z.array(z.object({ content: z.unknown().optional() })),
  max_tokens: outputCap,
  max_completion_tokens: outputCap,
  stream: z.boolean().nullish(),
  stream_options: z.object({ include_usage: z.boolean().optional() }).nullish(),
});

type Chat = z.infer<typeof chatSchema>;

function usageOf(chat: Chat, outputTokens: number): object {
  const prompt = chat.messages.map(({ content }) => JSON.stringify(content)).join(" ");
  const inputTokens = prompt.split(/\s+/).length;
  return {
    prompt_tokens: inputTokens,
    completion_tokens: outputTokens,
    total_tokens: inputTokens + outputTokens,
  };
}

async function* write(tokens: number, signal: AbortSignal): AsyncGenerator<string> {
  const work = { steps: tokens, seconds: tokens / TOKENS_PER_SECOND };
  for await (const step of pacedSteps(work, signal)) {
    yield SENTENCE[(step - 1) % SENTENCE.length] ?? "";
  }
}

/** `POST /v1/chat/completions`, plain or streamed. */
export async function standInChat(c: Context): Promise<Response> {
  const { data: chat, error } = chatSchema.safeParse(await c.req.json().catch(() => undefined));
  if (error) {
    const message = z.prettifyError(error);
    return c.json({ error: { message, type: "invalid_request_error" } }, 400);
  }

  const cap = chat.max_completion_tokens ?? chat.max_tokens ?? Infinity;
  const tokens = Math.min(cap, ANSWER_TOKENS);
  const words = write(tokens, c.req.raw.signal);
  const usage = usageOf(chat, tokens);
  const ending = { index: 0, finish_reason: tokens < ANSWER_TOKENS ? "length" : "stop" };
  const created = Math.floor(Date.now() / 1000);
  const head = { id: `stand-in-${randomUUID()}`, created, model: chat.model };

  if (!chat.stream) {
    const message = { role: "assistant", content: "" };
    for await (const word of words) message.content += word;
    return c.json({ ...head, object: "chat.completion", choices: [{ ...ending, message }], usage });
  }

  return streamSSE(c, async (stream) => {
    const send = (body: object): Promise<void> =>
      stream.writeSSE({
        data: JSON.stringify({ ...head, object: "chat.completion.chunk", ...body }),
      });
    const sendDelta = (delta: object): Promise<void> =>
      send({ choices: [{ index: 0, delta, finish_reason: null }] });

    await sendDelta({ role: "assistant" });
    for await (const content of words) await sendDelta({ content });
    await send({ choices: [{ ...ending, delta: {} }] });
    if (chat.stream_options?.include_usage) await send({ choices: [], usage });
    await stream.writeSSE({ data: "[DONE]" });
  });
}
