import { randomBytes } from "node:crypto";
import { json } from "node:stream/consumers";
import { startUpstream } from "./upstream.ts";

const hex = (bytes) => randomBytes(bytes).toString("hex");
const USAGE = { input_tokens: 40, output_tokens: 10 };
const CITY = '{"city":"Oslo"}';

class NotFound extends Error {}

function recall(stored, id) {
  if (!stored.has(id)) throw new NotFound(`${id} was not found.`);
  return stored.get(id);
}

/** What the model says shows how much of the conversation it was given. */
const reply = (history) => `Turn ${history.filter(({ isQuestion }) => isQuestion).length}.`;

function respond(stored, body, { echoes }) {
  const input =
    typeof body.input === "string" ? [{ role: "user", content: body.input }] : body.input;
  const history = [
    ...(body.previous_response_id ? recall(stored, body.previous_response_id) : []),
    ...input.map((item) =>
      item.type === "item_reference"
        ? recall(stored, item.id)
        : { ...item, isQuestion: item.role === "user" },
    ),
  ];
  // OpenAI begins the ids of a response and of its items alike.
  const stem = hex(8);
  const id = (prefix) => `${prefix}_${stem}${hex(17)}`;
  const status = "completed";
  const callsTool = body.tools?.length > 0 && !history.some(({ type }) => type === "function_call");
  const text = { type: "output_text", text: reply(history), annotations: [] };
  const call = { call_id: `call_${hex(12)}`, name: body.tools?.[0]?.name, arguments: CITY };
  const output = [
    ...(echoes ? input : []),
    { type: "reasoning", id: id("rs"), summary: [] },
    callsTool
      ? { type: "function_call", id: id("fc"), status, ...call }
      : { type: "message", id: id("msg"), status, role: "assistant", content: [text] },
  ];
  const head = { id: id("resp"), object: "response", created_at: 1, model: body.model };
  if (body.store !== false) {
    stored.set(head.id, [...history, ...output]);
    for (const item of output) stored.set(item.id, item);
  }
  const whole = { ...head, status, output, usage: { ...USAGE, total_tokens: 50 } };
  const events = [
    { type: "response.created", response: { ...head, status: "in_progress", output: [] } },
    ...output.flatMap((item, output_index) => [
      { type: "response.output_item.added", output_index, item },
      ...(item.content ?? []).map((part) => ({
        type: "response.output_text.delta",
        item_id: item.id,
        output_index,
        content_index: 0,
        delta: part.text,
      })),
      { type: "response.output_item.done", output_index, item },
    ]),
    { type: "response.completed", response: whole },
  ];
  return { whole, events };
}

function message(stored, body) {
  const isResult = ({ content }) => content[0].type === "tool_result";
  const earlier = body.thread?.previous_message_id;
  const history = [
    ...(earlier ? recall(stored, earlier) : []),
    ...body.messages.map((it) => ({ ...it, isQuestion: it.role === "user" && !isResult(it) })),
  ];
  if (body.container) recall(stored, body.container);
  const runsCode = body.tools?.some(({ type }) => type?.startsWith("code_execution"));
  const container = runsCode
    ? { id: body.container ?? `container_${hex(12)}`, expires_at: "2100-01-01T00:00:00Z" }
    : null;
  const callsTool = body.tools?.length > 0 && !runsCode && !history.some(isResult);
  const head = { id: `msg_${hex(12)}`, type: "message", role: "assistant", model: body.model };
  if (body.thread) stored.set(head.id, history);
  if (container) stored.set(container.id, true);

  const call = { type: "tool_use", id: `toolu_${hex(12)}`, name: body.tools?.[0]?.name };
  const text = reply(history);
  const [block, start, delta] = callsTool
    ? [
        { ...call, input: JSON.parse(CITY) },
        { ...call, input: {} },
        { type: "input_json_delta", partial_json: CITY },
      ]
    : [
        { type: "text", text },
        { type: "text", text: "" },
        { type: "text_delta", text },
      ];
  const end = { stop_reason: callsTool ? "tool_use" : "end_turn", stop_sequence: null, container };
  const events = [
    { type: "message_start", message: { ...head, content: [], usage: USAGE } },
    { type: "content_block_start", index: 0, content_block: start },
    { type: "content_block_delta", index: 0, delta },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: end, usage: USAGE },
    { type: "message_stop" },
  ];
  return { whole: { ...head, content: [block], ...end, usage: USAGE }, events };
}

/**
 * A mock of the Responses and Messages APIs that stores what they store, for whoever has the
 * operator's key. Given a tool, its model calls that once. `bodies` has all that it was asked.
 * While `isDown` it answers 503, while `lingers` it leaves each answer open behind its end, and
 * while `echoes` it repeats the input among the output.
 */
export async function startStatefulProvider() {
  const stored = new Map();
  async function handle(request, response) {
    const body = await json(request);
    provider.bodies.push(body);
    const type = { "content-type": body.stream ? "text/event-stream" : "application/json" };
    if (provider.isDown) return response.writeHead(503).end();
    try {
      const answer = request.url.includes("/messages") ? message : respond;
      const { whole, events } = answer(stored, body, provider);
      const sse = events.map((it) => `event: ${it.type}\ndata: ${JSON.stringify(it)}\n\n`);
      const text = body.stream ? sse.join("") : JSON.stringify(whole);
      // Only OpenAI's plain answers declare their length, so that both ways of sending one are met.
      if (!body.stream && answer === respond) response.setHeader("content-length", text.length);
      response.writeHead(200, type).write(text);
      if (!provider.lingers) response.end();
    } catch (error) {
      const status = error instanceof NotFound ? 404 : 400;
      response.writeHead(status).end(JSON.stringify({ error: { message: error.message } }));
    }
  }
  const provider = { ...(await startUpstream(handle)), bodies: [], isDown: false, lingers: false };
  return provider;
}
