import { ASSURED_BYTES, type Share } from "../../lib/util/byte-budget.ts";
import { toBytes } from "../../lib/util/bytes.ts";
import type { StreamFailure } from "./failure.ts";

/** How long a reader has to get back within the buffer, as a burst can outrun a healthy one. */
const BURST_MS_MAX = 1000;
/** The first and the longest interval for polling a queue, as no event says that it has drained. */
const LOOK_MS = { first: 10, last: 500 };

export type SocketMessage = string | ArrayBuffer;
export type SocketFailure = Extract<StreamFailure, "event_too_large" | "stalled" | "overloaded">;

export interface SocketLimits {
  readonly bufferBytes: number;
  readonly messageBytesMax: number;
}

/** What is needed of a WebSocket. The runtime's types do not have `bufferedAmount` yet. */
export interface Sendable {
  readonly bufferedAmount?: number;
  send(message: SocketMessage): void;
}

/** A message's size. Short text counts by its characters: encoding it only to measure it would double the work. */
export function sizeOf(message: SocketMessage, { messageBytesMax }: SocketLimits): number {
  if (typeof message !== "string") return message.byteLength;
  const isShort = 3 * message.length <= Math.min(messageBytesMax, ASSURED_BYTES);
  return isShort || message.length > messageBytesMax ? message.length : toBytes(message).length;
}

/**
 * Sends messages to one side of a WebSocket, and counts what that side has yet to read. The runtime
 * cannot pause the other side, so the only remedy for a queue that grows is to close.
 */
export class SocketSender {
  readonly #socket: Sendable;
  readonly #limits: SocketLimits;
  readonly #share: Share;
  readonly #onFailure: (failure: SocketFailure) => void;
  /**
   * The largest message since the queue was last empty. It does not count against the buffer, which
   * may be smaller.
   */
  #largestBytes = 0;
  #behindSinceMs: number | undefined;
  #timer: ReturnType<typeof setTimeout> | null = null;

  constructor(
    socket: Sendable,
    limits: SocketLimits,
    share: Share,
    onFailure: (failure: SocketFailure) => void,
  ) {
    this.#socket = socket;
    this.#limits = limits;
    this.#share = share;
    this.#onFailure = onFailure;
  }

  /** Sends a message, and returns whether it could. If not, `onFailure` has been told why. */
  send(message: SocketMessage): boolean {
    const failure = this.#admit(sizeOf(message, this.#limits));
    if (failure) {
      this.#onFailure(failure);
      return false;
    }
    this.#socket.send(message);
    if (this.#timer === null && this.#share.bytes > ASSURED_BYTES) this.#lookAfter(LOOK_MS.first);
    return true;
  }

  /** Sends no more. A close waits behind the queue, so that stays counted until it is read or `release`d. */
  close(): void {
    if (this.#timer === null) this.#share.release();
  }

  release(): void {
    clearTimeout(this.#timer);
    this.#timer = null;
    this.#share.release();
  }

  get #queuedBytes(): number {
    return this.#socket.bufferedAmount ?? 0;
  }

  #admit(bytes: number): SocketFailure | undefined {
    if (bytes > this.#limits.messageBytesMax) return "event_too_large";
    const queuedBytes = this.#queuedBytes;
    this.#largestBytes = queuedBytes === 0 ? bytes : Math.max(this.#largestBytes, bytes);
    if (this.#isStalled(queuedBytes + bytes)) return "stalled";
    if (this.#behindSinceMs !== undefined && !this.#share.hasSpareRoom()) return "stalled";
    return this.#share.resize(queuedBytes + bytes, Date.now()) ? undefined : "overloaded";
  }

  #isStalled(queuedBytes: number): boolean {
    const isBehind = queuedBytes - this.#largestBytes > this.#limits.bufferBytes;
    this.#behindSinceMs = isBehind ? (this.#behindSinceMs ?? Date.now()) : undefined;
    return this.#behindSinceMs !== undefined && Date.now() - this.#behindSinceMs >= BURST_MS_MAX;
  }

  #lookAfter(delayMs: number): void {
    this.#timer = setTimeout(() => {
      const queuedBytes = this.#queuedBytes;
      const isStalled = this.#isStalled(queuedBytes);
      if (queuedBytes === 0) return this.release();
      this.#share.resize(queuedBytes, Date.now());
      this.#lookAfter(Math.min(2 * delayMs, LOOK_MS.last));
      if (isStalled) this.#onFailure("stalled");
    }, delayMs);
  }
}
