import { EventEmitter, once } from "node:events";
import { createServer, type Socket } from "node:net";
import { listenOnLoopback } from "../../scripts/lib/loopback.ts";
import { openConnection, requestText, statusOf } from "./client.ts";
import { setUp, type Setup } from "./policy.ts";

const HEAD =
  "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\nconnection: close\r\n\r\n";
const LAST_CHUNK = "0\r\n\r\n";
const WAIT_MS_MAX = 60_000;

/** What the gateway may put between events: a heartbeat, or a notice that the stream is under load. */
const GATEWAYS_OWN = /^: ping\n|^event: system\.(?!error)\w+\ndata: .*\n\n/gm;

const CHAT = JSON.stringify({
  model: "bench",
  messages: [{ role: "user", content: "Count." }],
  stream: true,
  stream_options: { include_usage: true },
});

export type StreamKind = "events" | "chat";

/** Each text as an HTTP chunk of its own. */
export function chunked(texts: readonly string[]): string {
  return texts.map((text) => `${text.length.toString(16)}\r\n${text}\r\n`).join("");
}

/** Both ends of one open stream: the upstream's, which writes, and the client's, which checks. */
export class Stream {
  readonly client: Socket;
  /** When the client last got any bytes. */
  heardAtMs = 0;
  readonly #feedback = new EventEmitter();
  #upstream: Socket | undefined;
  #received = "";
  #isOver = false;

  constructor(url: URL, request: string) {
    this.client = openConnection(url, {
      onHead: (head) => {
        // Any other answer fails the next check, which shows it.
        if (statusOf(head) !== 200) this.#received += head;
      },
      onBody: (piece) => {
        this.heardAtMs = performance.now();
        this.#received += piece;
        this.#feedback.emit("news");
      },
      onEnd: () => this.client.destroy(),
      onClose: () => {
        this.#isOver = true;
        this.#feedback.emit("news");
      },
    });
    this.client.write(request);
  }

  get isUpstreamOpen(): boolean {
    return this.#upstream?.destroyed === false;
  }

  answerFrom(upstream: Socket): void {
    this.#upstream = upstream;
    upstream.write(HEAD);
  }

  /** Sends `wire`, and resolves with the time until the client had `text`, byte for byte. */
  async carry(text: string, wire: string | Buffer = chunked([text])): Promise<number> {
    const signal = AbortSignal.timeout(WAIT_MS_MAX);
    const sentAtMs = performance.now();
    this.#upstream?.write(wire);
    while (!this.#isOver && !this.#hasReceived(text.length))
      await once(this.#feedback, "news", { signal });

    const received = this.#received;
    this.#received = "";
    if (received !== text)
      throw new Error(`A stream was cut or changed. It ends:\n${received.slice(-500)}`);
    return this.heardAtMs - sentAtMs;
  }

  async end(): Promise<void> {
    this.#upstream?.end(LAST_CHUNK);
    const signal = AbortSignal.timeout(WAIT_MS_MAX);
    while (!this.#isOver) await once(this.#feedback, "news", { signal });
    if (this.#hasReceived(1)) throw new Error(`A stream ended badly:\n${this.#received}`);
  }

  #hasReceived(length: number): boolean {
    if (this.#received.length >= length) this.#received = this.#received.replace(GATEWAYS_OWN, "");
    return this.#received.length >= length;
  }
}

/** An upstream that answers every request with a stream, which its opener then feeds. */
export class StreamStage {
  readonly upstreamUrl: string;
  readonly setup: Setup;
  readonly token: string;
  readonly #arrivals: EventEmitter;

  static async start(): Promise<StreamStage> {
    const arrivals = new EventEmitter();
    const server = createServer({ noDelay: true }, (socket) => {
      socket.on("error", () => socket.destroy());
      socket.once("data", () => arrivals.emit("request", socket));
    });
    const url = await listenOnLoopback(server, 0);
    const setup = setUp(url);
    const token = await setup.sign({ tenant: "streamer", plan: "streaming" });
    return new StreamStage(url, setup, token, arrivals);
  }

  private constructor(upstreamUrl: string, setup: Setup, token: string, arrivals: EventEmitter) {
    this.upstreamUrl = upstreamUrl;
    this.setup = setup;
    this.token = token;
    this.#arrivals = arrivals;
  }

  /** One at a time: the next request to arrive is taken to be this one. */
  async open(origin: string, kind: StreamKind = "events"): Promise<Stream> {
    const url = new URL(kind === "chat" ? "/v1/chat/completions" : "/events", origin);
    const json = kind === "chat" ? CHAT : undefined;
    const stream = new Stream(
      url,
      requestText(url, {
        path: url.pathname,
        token: this.token,
        json,
        accept: "text/event-stream",
      }),
    );
    const signal = AbortSignal.timeout(WAIT_MS_MAX);
    const [upstream] = (await once(this.#arrivals, "request", { signal })) as [Socket];
    stream.answerFrom(upstream);
    return stream;
  }
}
