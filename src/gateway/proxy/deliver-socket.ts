import { MessageQueue } from "../../core/streams/message-queue.ts";
import { SocketSender, type SocketMessage } from "../../core/streams/socket-sender.ts";
import { removeHopByHop } from "../../lib/http/hop-by-hop.ts";
import { memoryBudget } from "../../lib/util/byte-budget.ts";
import { toBytes } from "../../lib/util/bytes.ts";
import { MIB } from "../../lib/util/units.ts";
import type { Route } from "../../policy/policy.ts";
import type { Admission } from "../admission/admission.ts";
import type { Grant } from "../admission/limiter.ts";
import { refuseOnError } from "../admission/on-error.ts";
import { SocketLimiter } from "../admission/socket-limiter.ts";
import { respond, type Reply } from "../request/reply.ts";
import type { Scope } from "../request/scope.ts";
import { MessageMetrics } from "../telemetry/messages.ts";
import { StreamMetrics } from "../telemetry/stream.ts";

const NORMAL = 1000;
const GOING_AWAY = 1001;
const NO_STATUS = 1005;
const ABNORMAL = 1006;
const POLICY_VIOLATION = 1008;
const MESSAGE_TOO_BIG = 1009;
const INTERNAL_ERROR = 1011;
const SERVICE_RESTART = 1012;
const TRY_AGAIN_LATER = 1013;

const FAILURE_CODES = {
  rate_limited: POLICY_VIOLATION,
  event_too_large: MESSAGE_TOO_BIG,
  stalled: TRY_AGAIN_LATER,
  overloaded: TRY_AGAIN_LATER,
};

const REASON_BYTES_MAX = 123;
/** What a side may still send after the close, as it was on its way. */
const LATE_BYTES_MAX = 16 * MIB;
/** How long a client's close waits behind its messages. The client itself gives up on an answer not much later. */
const CLOSE_WAIT_MS_MAX = 10_000;

/** Text counts by its characters: encoding it only to measure it would double the work. */
const lengthOf = (message: SocketMessage): number =>
  typeof message === "string" ? message.length : message.byteLength;

/** 1005 and 1006 report how a socket closed, and may not be sent. */
function close(socket: WebSocket, code: number, reason: string): void {
  try {
    if (code === NO_STATUS) socket.close();
    else socket.close(code === ABNORMAL ? INTERNAL_ERROR : code, reason);
  } catch {
    // It is closed already.
  }
}

/** The reason of a close that leaves messages unsent. The count tells the client where to go on. */
function withSentCount(reason: string, sent: number): string {
  const count = ` (messages sent: ${sent})`;
  const kept = toBytes(reason).subarray(0, REASON_BYTES_MAX - count.length);
  // Decoding as a stream leaves out a character that was cut.
  return (new TextDecoder().decode(kept, { stream: true }) + count).trimStart();
}

/** Carries messages between a client and its upstream, and closes both sides together. */
class SocketBridge {
  readonly #client: WebSocket;
  readonly #upstream: WebSocket;
  readonly #scope: Scope;
  readonly #route: Route;
  readonly #tenant: string;
  readonly #limiter: SocketLimiter;
  /** The client's messages, on their way to the upstream. */
  readonly #queue: MessageQueue;
  readonly #delivered = { sentBytes: 0 };
  /** As on any stream, an event is what the upstream sends. */
  readonly #events = { eventsIn: 0, eventsOut: 0 };
  readonly #metrics: StreamMetrics;
  readonly #messageMetrics: MessageMetrics;

  constructor(client: WebSocket, upstream: WebSocket, { admission, grant, reply }: Admitted) {
    const { scope, gateway, priced } = admission;
    const { route, caller } = priced.operation;
    this.#client = client;
    this.#upstream = upstream;
    this.#scope = scope;
    this.#route = route;
    this.#tenant = caller?.tenant ?? "";
    this.#metrics = new StreamMetrics(gateway.telemetry, reply, "websocket", this.#delivered);
    this.#limiter = new SocketLimiter(admission, grant, {
      close: (reason) => this.#end(reason, POLICY_VIOLATION),
      lose: (error) => this.#lose(error),
    });
    this.#queue = new MessageQueue(
      this.#limiter,
      {
        send: this.#senderTo(upstream),
        fail: (failure) => this.#fail(failure),
        sleep: (durationMs) => new Promise((resolve) => scope.timers.after(durationMs, resolve)),
      },
      route.socket,
      memoryBudget.share(this.#tenant),
    );
    this.#messageMetrics = new MessageMetrics(scope, this.#queue);
  }

  open(): void {
    const scope = this.#scope;
    const sendToClient = this.#senderTo(this.#client);
    this.#listen(this.#client, "client_left", (message) => this.#queue.push(message));
    this.#listen(this.#upstream, "upstream_broken", (message) => {
      this.#events.eventsIn++;
      if (!sendToClient(message)) return;
      this.#events.eventsOut++;
      this.#delivered.sentBytes += lengthOf(message);
    });
    scope.keepRenewing(() => {
      this.#metrics.progress({ ...this.#events });
      this.#messageMetrics.update();
      this.#queue.renew();
    });
    // Aborting the upstream's call cuts its connection, and loses a close that it has yet to read.
    scope.cancellation.delayListeners(this.#route.stream.stallMs);
    scope.cancellation.onCancel(() => this.#end(scope.interruption ?? "client_left", GOING_AWAY));
  }

  #senderTo(to: WebSocket): (message: SocketMessage) => boolean {
    const share = memoryBudget.share(this.#tenant);
    const sender = new SocketSender(to, this.#route.socket, share, (failure) =>
      this.#fail(failure),
    );
    this.#scope.defer(() => sender.close());
    // Its queue has gone with its connection. A side that only said "close" may still not be reading.
    to.addEventListener("error", () => sender.release());
    to.addEventListener("close", ({ code }) => code === ABNORMAL && sender.release());
    return (message) => to.readyState === WebSocket.OPEN && sender.send(message);
  }

  #listen(from: WebSocket, fault: string, onMessage: (message: SocketMessage) => void): void {
    const isClient = from === this.#client;
    let lateBytes = 0;
    from.binaryType = "arraybuffer";
    // The answer to a client's close says whether all of its messages went, so the runtime must not give it.
    from.accept({ allowHalfOpen: isClient });
    from.addEventListener("message", ({ data }) => {
      const message = data as SocketMessage;
      if (this.#scope.outcome !== undefined) lateBytes += lengthOf(message);
      // Only a listener that throws makes the runtime stop reading, and drop the connection.
      if (lateBytes > LATE_BYTES_MAX)
        throw new Error("A WebSocket went on sending after its close");
      onMessage(message);
    });
    from.addEventListener("close", ({ code, reason }) => {
      if (code === ABNORMAL) this.#end(fault, code);
      else if (isClient) this.#closeAfterMessages(code, reason);
      else this.#closeForUpstream(code, reason);
    });
    from.addEventListener("error", () => this.#end(fault, INTERNAL_ERROR));
  }

  #closeAfterMessages(code: number, reason: string): void {
    this.#queue.whenEmpty(() => this.#end("ok", code, reason));
    this.#scope.timers.after(CLOSE_WAIT_MS_MAX, () => {
      if (this.#queue.heldBy === undefined)
        this.#lose(new Error("The object did not answer in time"));
      else this.#fail("rate_limited");
    });
  }

  /** A client would take a normal close to mean that the messages which a limit holds back had arrived. */
  #closeForUpstream(code: number, reason: string): void {
    const isNormal = code === NORMAL || code === NO_STATUS;
    if (isNormal && this.#queue.heldBy !== undefined) this.#fail("rate_limited");
    else this.#end("ok", code, reason);
  }

  /** `on_error` speaks for the messages that wait for a decision, and not for those that a limit has refused. */
  #lose(error: unknown): void {
    const isUndecided = this.#queue.length > 0 && this.#queue.heldBy === undefined;
    if (isUndecided && !refuseOnError(error, this.#route.admitsOnError, this.#scope))
      this.#queue.flush();
    this.#end("relay_lost", SERVICE_RESTART);
  }

  #fail(failure: keyof typeof FAILURE_CODES): void {
    const reason = failure === "rate_limited" ? `${failure}: ${this.#queue.heldBy}` : failure;
    this.#end(failure, FAILURE_CODES[failure], reason);
  }

  #end(outcome: string, code: number, reason: string = outcome): void {
    const { length: unsent, sent } = this.#queue;
    const [told, why] =
      unsent === 0
        ? [code, reason]
        : [code === NO_STATUS ? NORMAL : code, withSentCount(reason, sent)];
    for (const socket of [this.#client, this.#upstream]) close(socket, told, why);
    if (this.#scope.outcome !== undefined) return;
    this.#metrics.update({ ...this.#events });
    this.#messageMetrics.end();
    this.#queue.close();
    this.#limiter.close();
    this.#scope.addToLog({ close_code: told });
    this.#scope.finish(outcome);
  }
}

/** A WebSocket's request, and the grant that holds its slot. */
interface Admitted {
  readonly admission: Admission;
  readonly grant: Grant;
  readonly reply: Reply;
}

/** Bridges a WebSocket, so that the request and its slot last until either side closes. */
export function deliverSocket(admitted: Admitted, response: Response): Response {
  const { webSocket: upstream } = response;
  if (!upstream) throw new Error("The response has no WebSocket");
  const { 0: theirs, 1: client } = new WebSocketPair();
  new SocketBridge(client, upstream, admitted).open();

  const headers = removeHopByHop(new Headers(response.headers));
  // Each connection has its own handshake.
  for (const name of ["sec-websocket-accept", "sec-websocket-extensions"]) headers.delete(name);
  return respond(admitted.reply, new Response(null, { status: 101, headers, webSocket: theirs }));
}
