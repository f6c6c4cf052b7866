import type { Socket } from "node:net";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { WebSocket } from "ws";
import { Dice } from "../dice.ts";
import type { Call, Side, SocketEnd } from "../record.ts";
import { CLOSE_CODES, closerOf, countMessages, messageOf, otherSide } from "./conversation.ts";

const BRIEF_PAUSE_MS = 200;

/** One end of a WebSocket, the client's or the upstream's. It talks in its manner, and notes what it hears. */
export class Peer {
  readonly seen: SocketEnd = {
    sentMessages: 0,
    sentBytes: 0,
    receivedMessages: 0,
    largestMessageBytes: 0,
  };
  readonly #call: Call;
  readonly #side: Side;
  readonly #socket: WebSocket;
  readonly #connection: Socket;
  readonly #dice: Dice;
  readonly #closed: Promise<void>;
  readonly #heardAll: Promise<void>;

  constructor(call: Call, side: Side, socket: WebSocket, connection: Socket) {
    this.#call = call;
    this.#side = side;
    this.#socket = socket;
    this.#connection = connection;
    this.#dice = new Dice(call.seed + CLOSE_CODES[side] + 500);
    // A close follows every error.
    socket.on("error", () => {});
    this.#closed = new Promise((resolve) =>
      socket.once("close", (code) => {
        this.seen.closeCode = code;
        this.seen.closedAtMs = Date.now();
        resolve();
      }),
    );
    this.#heardAll = new Promise((resolve) =>
      socket.on("message", (bytes: Buffer, isBinary) => {
        this.#hear(bytes, isBinary);
        if (this.seen.receivedMessages === countMessages(call, otherSide(side))) resolve();
      }),
    );
  }

  /** `untilFloodEnds` is how long it leaves the other end's flood unread. */
  async talk(untilFloodEnds: () => Promise<unknown>): Promise<void> {
    const [call, side] = [this.#call, this.#side];
    if (call[side] === "pause") {
      this.#socket.pause();
      const pause = call[otherSide(side)] === "flood" ? untilFloodEnds() : sleep(BRIEF_PAUSE_MS);
      const resume = (): void => this.#socket.resume();
      pause.then(resume, resume);
    }
    if (call[side] === "flood") this.#act("flood");
    while (this.#isOpen && this.seen.sentMessages < countMessages(call, side) - 1) {
      await this.#sendNext();
      const isPaced = call[side] !== "flood" && this.#dice.chance(0.5);
      await (isPaced ? sleep(this.#dice.between(1, 20)) : nextTurn());
    }
    await this.#finish();
    this.seen.isDoneSending = true;
  }

  /** Drops the connection, with a reset or without, and with no close frame. */
  vanish(): void {
    this.#act("vanish");
    if (this.#dice.chance(0.6)) this.#connection.resetAndDestroy();
    else this.#connection.destroy();
  }

  get #isOpen(): boolean {
    return this.#socket.readyState === WebSocket.OPEN;
  }

  /** A close comes right behind the last message, which it must not overtake. */
  async #finish(): Promise<void> {
    const manner = this.#call[this.#side];
    const isOversize = manner === "oversize" || manner === "huge event";
    const isHasty = manner === "close" || manner === "short" || manner === "flood";
    const isCloser =
      (manner === "well" || manner === "pause") && closerOf(this.#call) === this.#side;
    if (isCloser) await Promise.race([this.#heardAll, this.#closed]);
    if (!this.#isOpen) return;
    if (manner === "reset" || manner === "cut") return this.vanish();
    if (isOversize) this.#act("oversize");
    void this.#sendNext();
    if (!isHasty && !isCloser) return;
    this.#act("close");
    this.#socket.close(CLOSE_CODES[this.#side]);
  }

  /** Some go in two frames, which may part inside a character. */
  #sendNext(): Promise<unknown> {
    const { bytes, isBinary: binary } = messageOf(this.#call, this.#side, this.seen.sentMessages++);
    this.seen.sentBytes += bytes.length;
    const at = this.#dice.chance(0.2) ? this.#dice.between(1, 30) : 0;
    if (at > 0) this.#socket.send(bytes.subarray(0, at), { binary, fin: false });
    return new Promise((written) => this.#socket.send(bytes.subarray(at), { binary }, written));
  }

  #hear(bytes: Buffer, isBinary: boolean): void {
    const { seen } = this;
    const at = seen.receivedMessages++;
    const due = messageOf(this.#call, otherSide(this.#side), at);
    seen.largestMessageBytes = Math.max(seen.largestMessageBytes, bytes.length);
    if (isBinary !== due.isBinary || !bytes.equals(due.bytes))
      seen.flaw ??= `${bytes.length} bytes, ${JSON.stringify(bytes.toString("latin1", 0, 24))}, came as message ${at}`;
  }

  #act(act: SocketEnd["act"]): void {
    this.seen.act = act;
    this.seen.actedAtMs ??= Date.now();
  }
}
