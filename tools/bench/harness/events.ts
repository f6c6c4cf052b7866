// The events that the streams carry. Their bytes are ASCII, so a text's length is its size.

export function losslessEvent(serial: number, padding = ""): string {
  const data = { type: "order.created", serial, customer: "c-1042", note: padding };
  return `id: ${serial}\nevent: order.created\ndata: ${JSON.stringify(data)}\n\n`;
}

function chatEvent(fields: object): string {
  const chunk = {
    id: "chatcmpl-bench",
    object: "chat.completion.chunk",
    created: 1,
    model: "bench",
  };
  return `data: ${JSON.stringify({ ...chunk, ...fields })}\n\n`;
}

export function tokenEvent(serial: number): string {
  return chatEvent({
    choices: [{ index: 0, delta: { content: ` ${serial}` }, finish_reason: null }],
  });
}

export function chatEnding(tokens: number): string {
  const usage = { prompt_tokens: 9, completion_tokens: tokens, total_tokens: tokens + 9 };
  return [
    chatEvent({ choices: [{ index: 0, delta: {}, finish_reason: "stop" }] }),
    chatEvent({ choices: [], usage }),
    "data: [DONE]\n\n",
  ].join("");
}
