import { Agent, request, type ClientRequest, type IncomingMessage } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { compareReply } from "../checks/compare-reply.ts";
import { compareStream } from "../checks/compare-stream.ts";
import { Dice } from "../dice.ts";
import { OVERDUE_MS } from "../patience.ts";
import { BODY_BYTES_MAX, CALL_HEADER, OUTPUT_TOKENS_MAX } from "../policy.ts";
import type { Call } from "../record.ts";
import { asksForUsage, replyOf, scriptOf } from "../upstream/script.ts";

const TRICKLE_PIECES = 4;
/** None, one that stops the model early, and one that no credit covers. */
const BILLED_CAPS = [undefined, 1000, 64_000];

/** It drops an idle connection before workerd does, or a request could meet one that is closing. */
export const agent = new Agent({ keepAlive: true, timeout: 1000 });

/** What a call needs in order to be made. */
export interface Line {
  readonly url: string;
  readonly token: string;
  /** Resolves when a client that has stopped reading a flood is to read on. */
  readonly stayPaused: () => Promise<void>;
}

interface Message {
  readonly method: string;
  readonly path: string;
  readonly headers?: Record<string, string>;
  readonly json?: object;
}

function messageOf(call: Call): Message {
  const { route, isStream, key = "" } = call;
  const post = { method: "POST", path: `/${route}/work`, json: { id: (call.original ?? call).id } };
  switch (route) {
    case "events":
      return { method: "GET", path: "/events/feed", headers: { accept: "text/event-stream" } };
    case "mcp": {
      const rpc = isStream
        ? { method: "tools/call", params: { name: "work" } }
        : { method: "ping" };
      const headers = { accept: "application/json, text/event-stream" };
      return { ...post, headers, json: { jsonrpc: "2.0", id: 1, ...rpc } };
    }
    case "chat":
    case "billed": {
      const json = {
        model: "small",
        messages: [{ role: "user", content: "Hi" }],
        max_tokens:
          route === "chat" ? OUTPUT_TOKENS_MAX : BILLED_CAPS[call.seed % BILLED_CAPS.length],
        stream: isStream,
        ...(isStream && asksForUsage(call) && { stream_options: { include_usage: true } }),
      };
      return { method: "POST", path: `/${route}/v1/chat/completions`, json };
    }
    case "job":
      return { ...post, headers: { prefer: "respond-async", "idempotency-key": key } };
    default:
      return post;
  }
}

async function upload(
  call: Call,
  outgoing: ClientRequest,
  body: string,
  dice: Dice,
): Promise<void> {
  if (call.client === "oversize") {
    const padded = body.padEnd(BODY_BYTES_MAX + dice.pick([1, BODY_BYTES_MAX]));
    // A body that is written before its end goes chunked, with no length to refuse it by.
    const isChunked = dice.chance(0.5);
    if (isChunked) outgoing.write(padded);
    return void outgoing.end(isChunked ? "" : padded);
  }
  if (call.client !== "trickle") return void outgoing.end(body);
  const pieceChars = Math.ceil(body.length / TRICKLE_PIECES);
  for (let at = 0; at < body.length; at += pieceChars) {
    outgoing.write(body.slice(at, at + pieceChars));
    await sleep(dice.between(10, 100));
  }
  outgoing.end();
}

export function headersOf(call: Call, token: string): Record<string, string> {
  return {
    authorization: `Bearer ${token}`,
    "sluice-tenant": "somebody-else",
    [CALL_HEADER]: String((call.original ?? call).id),
  };
}

export function noteHead(call: Call, incoming: IncomingMessage): void {
  call.answeredAtMs = Date.now();
  call.status = incoming.statusCode;
  const figure = (name: string): number | undefined =>
    name in incoming.headers ? Number(incoming.headers[name]) : undefined;
  call.retryAfterMs = figure("retry-after-ms");
  call.retryAfterSeconds = figure("retry-after");
}

async function download(
  call: Call,
  incoming: IncomingMessage,
  { stayPaused }: Line,
  onChunk: (chunk: Buffer) => void,
): Promise<void> {
  noteHead(call, incoming);
  if (call.client === "pause")
    await (call.upstream === "flood" && call.status === 200 ? stayPaused() : sleep(200));
  for await (const chunk of incoming) onChunk(chunk as Buffer);
}

export function noteBody(call: Call, text: string): void {
  const member = (name: string): string | undefined =>
    new RegExp(`"${name}":"([^"]+)"`).exec(text)?.[1];
  if (call.status === 202) call.jobId = member("id");
  else if (call.status !== 200) call.code = member("code");
  else if (!call.isStream) {
    const visit = call.visits.at(-1);
    call.mark = member("mark");
    call.reply = compareReply(visit ? replyOf(call, visit) : [], text);
  } else {
    const format = call.route === "lines" ? "ndjson" : "sse";
    call.stream = compareStream(scriptOf(call), text, format, call.ending === "whole");
  }
}

/** Makes the call in its client's manner, and notes on it what came back. */
export async function perform(call: Call, line: Line): Promise<void> {
  const dice = new Dice(call.seed + 2);
  const { method, path, headers, json } = messageOf(call);
  const chunks: Buffer[] = [];
  const timers: NodeJS.Timeout[] = [];
  call.sentAtMs = Date.now();
  const outgoing = request(line.url + path, {
    method,
    agent: call.client === "well" ? agent : false,
    headers: { ...headers, ...headersOf(call, line.token), "content-type": "application/json" },
  });

  call.ending = await new Promise((end) => {
    const overdue = setTimeout(end, OVERDUE_MS, "overdue");
    timers.push(overdue);
    if (call.client === "reset" || call.client === "close")
      timers.push(setTimeout(end, dice.between(1, dice.pick([20, 300])), "left"));
    outgoing.on("error", ({ message }) => {
      if (!call.ending) call.connectionError = message;
      end("broken");
    });
    outgoing.on("response", (incoming) => {
      const onChunk = (chunk: Buffer): void => {
        chunks.push(chunk);
        // A flood that never stalled can take a slow machine minutes to read.
        if (call.upstream === "flood") overdue.refresh();
      };
      download(call, incoming, line, onChunk).then(
        () => end("whole"),
        () => end("broken"),
      );
    });
    void upload(call, outgoing, json ? JSON.stringify(json) : "", dice);
  });
  call.endedAtMs = Date.now();
  timers.forEach(clearTimeout);
  if (call.ending === "left" && call.client === "reset") outgoing.socket?.resetAndDestroy();
  if (call.ending !== "whole") outgoing.destroy();
  noteBody(call, Buffer.concat(chunks).toString("latin1"));
}
