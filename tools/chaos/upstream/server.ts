import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { listenOnLoopback } from "../../scripts/lib/loopback.ts";
import { sumOf } from "../checks/findings.ts";
import { Dice } from "../dice.ts";
import { CALL_HEADER } from "../policy.ts";
import type { Call, RunRecord, Visit } from "../record.ts";
import { accept } from "../sockets/accept.ts";
import { billOf } from "./bill.ts";
import { replyOf, rubbish, scriptOf } from "./script.ts";

const FREEZE_MS = 1000;

/** One answer of the upstream, in the manner that its call asks for. */
class Answer {
  readonly #call: Call;
  readonly #visit: Visit;
  readonly #response: ServerResponse;
  readonly #dice: Dice;
  readonly #closed: Promise<unknown>;

  constructor(call: Call, visit: Visit, response: ServerResponse) {
    this.#call = call;
    this.#visit = visit;
    this.#response = response;
    this.#dice = new Dice(call.seed + 1);
    this.#closed = once(response, "close").then(() => (visit.isClosed = true));
  }

  async give(): Promise<void> {
    const { manner } = this.#visit;
    await sleep(this.#dice.between(0, this.#call.route === "job" ? 300 : 40));
    if (manner === "hang") return;
    if (manner === "reset") return this.#reset();
    if (manner === "not HTTP") return this.#endRaw(`${rubbish(this.#dice)}\r\n\r\n`);
    if (manner === "429") {
      this.#noteDone();
      return void this.#response.writeHead(429, { "retry-after-ms": "50" }).end("Slow down");
    }

    const [type, parts] = this.#call.isStream ? this.#stream() : this.#plain();
    if (manner === "short" || manner === "long") return this.#lie(type, parts.join(""));
    const isSized = !this.#call.isStream && this.#dice.chance(0.6);
    this.#response.writeHead(200, {
      "content-type": type,
      ...(isSized && { "content-length": sumOf(parts, ({ length }) => length) }),
    });
    if (manner === "cut" || manner === "freeze") return this.#breakOff(parts);
    // The gateway gives up on such an event, at a moment that the upstream cannot know.
    if (manner === "huge event") this.#noteDone();
    await this.#write(parts.slice(0, -1));
    if (manner === "endless") return;
    this.#noteDone();
    this.#response.end(parts.at(-1) ?? "", "latin1");
  }

  #stream(): [type: string, parts: string[]] {
    const type = this.#call.route === "lines" ? "application/x-ndjson" : "text/event-stream";
    return [type, scriptOf(this.#call).map(({ text }) => text)];
  }

  #plain(): [type: string, parts: string[]] {
    return ["application/json", replyOf(this.#call, this.#visit)];
  }

  /** In pieces that have nothing to do with the events' edges. */
  async #write(parts: readonly string[]): Promise<void> {
    const isPaced = this.#visit.manner !== "flood";
    let unsent = "";
    for (const part of parts) {
      unsent += part;
      if (isPaced && this.#dice.chance(0.7)) continue;
      const at = this.#dice.between(1, unsent.length);
      await this.#send(unsent.slice(0, at));
      unsent = unsent.slice(at);
      if (this.#visit.isClosed) return;
      if (isPaced) await sleep(this.#dice.chance(0.02) ? 300 : this.#dice.between(1, 20));
    }
    await this.#send(unsent);
  }

  async #send(text: string): Promise<void> {
    this.#visit.writtenBytes += text.length;
    const written = new Promise((resolve) => this.#response.write(text, "latin1", resolve));
    await Promise.race([written, this.#closed]);
  }

  /** Between two events, or in the middle of one. */
  async #breakOff(parts: readonly string[]): Promise<void> {
    const at = this.#dice.between(0, parts.length - 1);
    const stump = this.#dice.chance(0.5) ? "" : (parts[at] ?? "").slice(0, 9);
    await this.#write([...parts.slice(0, at), stump]);
    await sleep(this.#visit.manner === "freeze" ? FREEZE_MS : 20);
    this.#reset();
  }

  /** A `short` body has less than it declares, and a `long` one more. */
  #lie(type: string, body: string): void {
    const [length, sent] =
      this.#visit.manner === "short"
        ? [body.length, body.slice(0, this.#dice.between(0, body.length - 20))]
        : [body.length, body + rubbish(this.#dice)];
    const head = `content-type: ${type}\r\ncontent-length: ${length}\r\nconnection: close`;
    this.#endRaw(`HTTP/1.1 200 OK\r\n${head}\r\n\r\n${sent}`);
  }

  #endRaw(text: string): void {
    this.#noteDone();
    this.#response.socket?.end(text, "latin1");
  }

  #reset(): void {
    this.#noteDone();
    this.#response.socket?.resetAndDestroy();
  }

  #noteDone(): void {
    this.#visit.doneAtMs ??= Date.now();
  }
}

function noteVisit(call: Call, request: IncomingMessage): Visit {
  const header = (name: string): string | undefined => request.headersDistinct[name]?.join();
  // Most calls are answered well at the second try. The others' jobs end up dead.
  const isMended = call.visits.length > 0 && call.seed % 4 > 0 && !call.isStream;
  const visit: Visit = {
    upstream: request.url?.split("/")[1] ?? "",
    tenant: header("sluice-tenant"),
    user: header("sluice-user"),
    requestId: header("x-request-id"),
    idempotencyKey: header("idempotency-key"),
    manner: isMended ? "well" : call.upstream,
    atMs: Date.now(),
    isClosed: false,
    bodyBytes: 0,
    writtenBytes: 0,
  };
  call.visits.push(visit);
  return visit;
}

function receive(call: Call, request: IncomingMessage, response: ServerResponse): void {
  const visit = noteVisit(call, request);
  const answer = new Answer(call, visit, response);
  const chunks: Buffer[] = [];
  request.on("data", (chunk: Buffer) => {
    visit.bodyBytes += chunk.length;
    chunks.push(chunk);
  });
  request.on("end", () => {
    if (call.route === "billed" && visit.manner === "well")
      visit.bill = billOf(call, Buffer.concat(chunks));
    void answer.give();
  });
}

/** Stands in for every upstream, and adds what it sees to the record. */
export async function startUpstream(record: RunRecord): Promise<{ url: string; stop(): void }> {
  const callOf = ({ headers }: IncomingMessage): Call | undefined =>
    record.calls[Number(headers[CALL_HEADER])];
  const server = createServer({ keepAliveTimeout: 0 }, (request, response) => {
    const call = callOf(request);
    if (call) receive(call, request, response);
    else response.writeHead(404).end();
  });
  server.on("upgrade", (request) => {
    const call = callOf(request);
    if (call) void accept(call, noteVisit(call, request), request);
    else request.socket.destroy();
  });
  const url = await listenOnLoopback(server, 0);
  return { url, stop: () => server.close().closeAllConnections() };
}
