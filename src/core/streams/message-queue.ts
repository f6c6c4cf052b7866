import type { Share } from "../../lib/util/byte-budget.ts";
import type { Holdup, MessageDecision } from "../limits/message-decision.ts";
import { sizeOf, type SocketLimits, type SocketMessage } from "./socket-sender.ts";

/** The longest wait for a limit: a minute, and the sixtieth by which a sliding window may be late. */
const MESSAGE_WAIT_MS_MAX = 61_000;
/** How often a message that waits is decided again, as its limit may have been raised. */
const RETRY_MS_MAX = 10_000;
/** What a waiting message counts as beyond its content, so that empty ones fill the buffer too. */
export const MESSAGE_OVERHEAD_BYTES = 64;

/** One socket's `messages` limits. */
export interface MessageLimiter {
  /** Whether any limit applies to the socket now. */
  readonly isLimited: boolean;
  /** Admits the next message from a lease, if there is one with room. */
  admitLeased(): boolean;
  /** Asks the tenant's object about the next `count`. It gives nothing if the socket has ended instead. */
  admit(count: number): Promise<MessageDecision | undefined>;
}

export interface MessageSink {
  /** Returns whether the message went. If not, the socket is ending, and will close the queue. */
  send(message: SocketMessage): boolean;
  /** Ends the socket, as a message cannot wait. */
  fail(failure: "rate_limited" | "overloaded"): void;
  sleep(durationMs: number): Promise<void>;
}

interface Waiting {
  readonly message: SocketMessage;
  readonly bytes: number;
}

/** Passes a client's messages on in order, each when its limits have admitted it. */
export class MessageQueue {
  /** The messages that have gone on, and how many of those a limit had held back. */
  sent = 0;
  delayed = 0;
  /** The limit that the waiting messages have met. Absent while they only wait for a decision. */
  heldBy: string | undefined;
  readonly #limiter: MessageLimiter;
  readonly #sink: MessageSink;
  readonly #limits: SocketLimits;
  readonly #share: Share;
  /** Those before `#first` have gone. Shifting a long array would copy it each time. */
  #waiting: (Waiting | undefined)[] = [];
  #first = 0;
  #bytes = 0;
  #isDraining = false;
  #isClosed = false;
  #onEmpty: (() => void) | undefined;

  constructor(limiter: MessageLimiter, sink: MessageSink, limits: SocketLimits, share: Share) {
    this.#limiter = limiter;
    this.#sink = sink;
    this.#limits = limits;
    this.#share = share;
  }

  /** How many messages wait. */
  get length(): number {
    return this.#waiting.length - this.#first;
  }

  push(message: SocketMessage): void {
    if (this.#isClosed) return;
    if (this.length === 0 && this.#mayGo()) {
      if (this.#sink.send(message)) this.sent++;
      return;
    }
    const bytes = sizeOf(message, this.#limits) + MESSAGE_OVERHEAD_BYTES;
    this.#waiting.push({ message, bytes });
    this.#bytes += bytes;
    if (this.#isOverfull) this.#sink.fail("rate_limited");
    else if (!this.#share.resize(this.#bytes, Date.now())) this.#sink.fail("overloaded");
    else if (!this.#isDraining) void this.#drain();
  }

  /** Calls `action` once no message waits, which may be now. */
  whenEmpty(action: () => void): void {
    if (this.length === 0) action();
    else this.#onEmpty = action;
  }

  /** Sends all that waits, with no decision. */
  flush(): void {
    this.#send(this.length);
  }

  /** Keeps what waits counted in the memory budget. */
  renew(): void {
    this.#share.renew(Date.now());
  }

  /** Gives up what waits. */
  close(): void {
    this.#isClosed = true;
    this.#waiting = [];
    this.#first = 0;
    this.#share.release();
  }

  get #hasNext(): boolean {
    return this.length > 0 && !this.#isClosed;
  }

  #mayGo(): boolean {
    return !this.#limiter.isLimited || this.#limiter.admitLeased();
  }

  /** The first message does not count against the buffer, which may be smaller than one. */
  get #isOverfull(): boolean {
    const behindBytes = this.#bytes - (this.#waiting[this.#first]?.bytes ?? 0);
    return this.heldBy !== undefined && behindBytes > this.#limits.bufferBytes;
  }

  async #drain(): Promise<void> {
    this.#isDraining = true;
    while (this.#hasNext) {
      const decision = await this.#limiter.admit(this.length);
      if (!decision) return;
      const { admitted, paced, refused } = decision;
      this.#send(paced ? admitted - 1 : admitted);
      if (paced) {
        await this.#wait(paced, paced.waitMs);
        this.#send(1);
      } else if (refused) {
        const { waitMs, retryMs = waitMs } = refused;
        const isShort = waitMs <= MESSAGE_WAIT_MS_MAX;
        await this.#wait(refused, isShort ? Math.min(retryMs, RETRY_MS_MAX) : undefined);
      }
      while (this.#hasNext && this.#mayGo()) this.#send(1);
    }
    if (this.#isClosed) return;
    this.#isDraining = false;
    this.heldBy = undefined;
    this.#onEmpty?.();
  }

  /** Waits for a limit, or ends the socket if its messages cannot. */
  async #wait({ limit }: Holdup, waitMs: number | undefined): Promise<void> {
    if (this.#isClosed) return;
    this.heldBy = limit;
    if (waitMs === undefined || this.#isOverfull) this.#sink.fail("rate_limited");
    else await this.#sink.sleep(waitMs);
  }

  #send(count: number): void {
    for (let rest = count; rest > 0; rest--) {
      const next = this.#waiting[this.#first];
      if (!next || this.#isClosed) break;
      // The sink counts the message's memory from here on.
      this.#share.resize(this.#bytes - next.bytes, Date.now());
      this.#isClosed = !this.#sink.send(next.message);
      if (this.#isClosed) return;
      this.#waiting[this.#first++] = undefined;
      this.#bytes -= next.bytes;
      this.sent++;
      if (this.heldBy !== undefined) this.delayed++;
    }
    if (2 * this.#first < this.#waiting.length) return;
    this.#waiting = this.#waiting.slice(this.#first);
    this.#first = 0;
  }
}
