import type { AbridgedJson } from "../../lib/http/abridged-json.ts";
import { declaredLength } from "../../lib/http/head.ts";
import { readJsonBody, type JsonBody } from "../../lib/http/json-body.ts";
import { Refusal } from "../../lib/http/refusal.ts";
import {
  ASSURED_BYTES,
  memoryBudget,
  SHARE_LIFETIME_MS,
  type Share,
} from "../../lib/util/byte-budget.ts";
import { PIECE_BYTES, Pieces, toBytes } from "../../lib/util/bytes.ts";
import { MIB } from "../../lib/util/units.ts";
import type { Scope } from "./scope.ts";
import { Upload } from "./upload.ts";

/** The most that is read into memory, whatever `max_body` allows to stream through. */
export const READ_BYTES_MAX = 32 * MIB;
/** A larger body that no fact is read from streams through, and is sent once only. */
export const RESEND_BYTES_MAX = MIB;
const READ_MS_MAX = SHARE_LIFETIME_MS;

/** A refused body can be sent again, and a broken stream cannot, so bodies leave streams some room. */
const BODY_FULLNESS = 0.95;
/** Whose share counts a rewrite that would not fit its tenant's half beside the largest body. */
const NO_TENANT = "\0";

export const NO_MEMORY = new Refusal(
  "overloaded",
  "The gateway has no memory free for this body.",
  { retryAfterMs: 1000 },
);

export function tooLarge(bytesMax: number): Refusal {
  return new Refusal("body_too_large", `The body is larger than the limit of ${bytesMax} bytes.`);
}

/** `fetch` cannot send a body with these methods, not even an empty one. */
const takesNoBody = (method: string): boolean => method === "GET" || method === "HEAD";

/** Refuses a body that is unfit by its method, or by its length if that is known. */
export function refuseBody(
  request: Request,
  bytes: number | undefined,
  bytesMax: number,
): Refusal | undefined {
  const { method } = request;
  if (takesNoBody(method) && bytes !== 0 && request.body !== null)
    return new Refusal("bad_request", `A ${method} cannot have a body; use POST.`);
  return (bytes ?? 0) > bytesMax ? tooLarge(bytesMax) : undefined;
}

function growTo(share: Share, bytes: number): boolean {
  return share.resize(Math.max(bytes, share.bytes), Date.now(), BODY_FULLNESS);
}

/** Reads a body within its share of the budget, and leaves the rest unread when it must stop. */
export async function readWithin(
  stream: ReadableStream<Uint8Array>,
  bytesMax: number,
  share: Share,
): Promise<Uint8Array | Refusal> {
  const reader = stream.getReader();
  const pieces = new Pieces();
  const timeout = Promise.withResolvers<Refusal>();
  const timer = setTimeout(() => {
    timeout.resolve(new Refusal("body_timeout", `The body took over ${READ_MS_MAX / 1000} s.`));
  }, READ_MS_MAX);

  async function readAll(): Promise<Uint8Array | Refusal> {
    for (let next = await reader.read(); !next.done; next = await reader.read()) {
      pieces.add(next.value);
      if (pieces.length > bytesMax) return tooLarge(bytesMax);
      if (!growTo(share, pieces.length)) return NO_MEMORY;
    }
    return pieces.take();
  }

  try {
    return await Promise.race([readAll(), timeout.promise]);
  } catch {
    return new Refusal("bad_request", "The body broke off.");
  } finally {
    clearTimeout(timer);
    reader.releaseLock();
  }
}

export interface Forwarding {
  readonly bytesMax: number;
  /** Sent in place of the body. It was made from `jsonText`. */
  readonly json: string | undefined;
  /** If not, the body is let go once it is sent. */
  readonly mayBeResent: boolean;
  /** How long the caller may take over each piece of a body that streams through. With it, `isUploading` is kept. */
  readonly stallMs: number | undefined;
}

/** A request's body. It streams through untouched, unless a fact must be read from it. */
export class RequestBody {
  /** Whether the upstream is waiting for more from the caller. */
  isUploading = false;
  /** Whether it has been handed to an upstream. */
  isForwarded = false;
  readonly #request: Request;
  readonly #scope: Scope;
  readonly #declaredBytes: number | undefined;
  #tenant = "";
  #readBytesMax = 0;
  #isAnswered = false;
  #bytes: Uint8Array | undefined;
  #json: JsonBody | Refusal | undefined;
  #abridged: AbridgedJson | undefined;
  #share: Share | undefined;
  #excessShare: Share | undefined;
  #upload: Upload | undefined;
  /** From `forward` until `canResend`, the bytes are kept only in case they are wanted again. */
  #isSpare = false;

  constructor(request: Request, scope: Scope) {
    this.#request = request;
    this.#scope = scope;
    this.#declaredBytes = declaredLength(request.headers);
  }

  /** Says whose share of memory a read counts towards, and how much it may take. */
  assign(tenant: string | undefined, bytesMax: number): void {
    this.#tenant = tenant ?? "";
    this.#readBytesMax = Math.min(bytesMax, READ_BYTES_MAX);
  }

  get isPresent(): boolean {
    return this.#request.body !== null && this.#declaredBytes !== 0;
  }

  /** Refuses a body that is already known to be unfit. */
  check(bytesMax: number): Refusal | undefined {
    return refuseBody(this.#request, this.#bytes?.length ?? this.#declaredBytes, bytesMax);
  }

  /** How much of it is in memory. */
  get bytesRead(): number {
    return this.#bytes?.length ?? 0;
  }

  /** Whether a body that was read begins as JSON does, which is all that a lenient server asks. */
  get resemblesJson(): boolean {
    return /^\s*(?:[{[]|$)/.test(new TextDecoder().decode(this.#bytes?.subarray(0, 4096)));
  }

  async json(): Promise<JsonBody | Refusal> {
    const known = this.check(this.#readBytesMax) ?? this.#json;
    if (known) return known;
    const bytes = this.#bytes ?? (await this.#read());
    return (this.#json = bytes instanceof Refusal ? bytes : this.#parse(bytes));
  }

  /** Parsed, a body can take twenty times its size, which no request may keep while it waits. */
  forgetJson(): void {
    this.#json = undefined;
  }

  /** The text of a body that was read as JSON. */
  get jsonText(): string {
    return this.#abridged?.toText() ?? new TextDecoder().decode(this.#bytes);
  }

  /** JSON that was made from this body's, with any long strings back in it. */
  restore(json: string): Uint8Array | ReadableStream {
    return this.#send(this.#partsOf(json));
  }

  /** The whole body, if it is no larger than `bytesMax`. */
  async bytes(bytesMax: number): Promise<Uint8Array | Refusal> {
    return (
      this.check(bytesMax) ?? this.#bytes ?? this.#read(Math.min(bytesMax, this.#readBytesMax))
    );
  }

  /** Reads a small body into memory, if there is room, so that it can be sent again. */
  async keepIfSmall(): Promise<Refusal | undefined> {
    const length = this.#declaredBytes ?? Infinity;
    if (this.canResend || length > RESEND_BYTES_MAX || !growTo(this.#openShare(), length))
      return undefined;
    const bytes = await this.#read();
    return bytes instanceof Refusal ? bytes : undefined;
  }

  /** A yes is a promise: the body is not evicted until it has been sent again. */
  get canResend(): boolean {
    this.#isSpare = false;
    this.#share?.setEvictable(undefined);
    return !this.isPresent || this.#bytes !== undefined;
  }

  /** The body for the upstream. One that streams through interrupts the request if it stalls or grows too large. */
  forward(forwarding: Forwarding): Uint8Array | ReadableStream | null {
    const body = this.#request.body as ReadableStream<Uint8Array> | null;
    const length = this.#declaredBytes;
    this.isForwarded = true;
    if (!body || takesNoBody(this.#request.method)) return null;
    if (this.#bytes) return this.#forwardFromMemory(this.#bytes, forwarding);
    if (length === 0) return new Uint8Array();
    if (length !== undefined && forwarding.stallMs === undefined) return body;

    const { readable, writable } =
      length === undefined ? new IdentityTransformStream() : new FixedLengthStream(length);
    // A write fails when the upstream has stopped listening, which the call itself will show.
    this.#pump(body.getReader(), writable.getWriter(), forwarding).catch(() => {});
    return readable;
  }

  /** The answer has been chosen, so the body will not be sent again. */
  noteAnswered(): void {
    this.#isAnswered = true;
    this.#release();
  }

  /** What is still on its way stays counted until it has gone. */
  #release(): void {
    this.#bytes = this.#json = this.#abridged = undefined;
    if (!this.#upload) this.#shrinkShare();
  }

  #partsOf(json: string): Uint8Array[] {
    return this.#abridged?.restore(json) ?? [toBytes(json)];
  }

  #forwardFromMemory(bytes: Uint8Array, forwarding: Forwarding): Uint8Array | ReadableStream {
    const { json, mayBeResent } = forwarding;
    const parts = json === undefined ? [bytes] : this.#partsOf(json);
    // Without room for a whole copy beside the original, the copy takes its place.
    const isCopied = json !== undefined && !this.#abridged;
    const isKept = mayBeResent && (!isCopied || growTo(this.#openShare(), 2 * bytes.length));
    const sent = this.#send(parts);
    this.#isSpare = true;
    if (!isKept) this.#release();
    return sent;
  }

  #send(parts: readonly Uint8Array[]): Uint8Array | ReadableStream {
    const [first] = parts;
    // A stream would take more memory than this.
    if (first && parts.length === 1 && first.length <= ASSURED_BYTES) return first;
    this.#upload?.stop();
    const upload = (this.#upload = new Upload(parts));
    void upload.ended.then(() => {
      if (this.#upload !== upload) return;
      this.#upload = undefined;
      this.#shrinkShare();
    });
    return upload.readable;
  }

  /** With nothing on its way, the share counts what is kept for another call, if anything. */
  #shrinkShare(): void {
    const bytes = this.#bytes;
    if (!bytes) {
      this.#share?.release();
      this.#excessShare?.release();
      return;
    }
    // An abridged body keeps the room for its next rewrite, which could not be refused.
    if (!this.#abridged) this.#share?.resize(bytes.length, Date.now());
    if (this.#isSpare) this.#share?.setEvictable(() => this.#release());
  }

  #openShare(): Share {
    if (this.#share) return this.#share;
    const scope = this.#scope;
    const share = (this.#share = memoryBudget.share(this.#tenant));
    scope.keepRenewing(() => {
      for (const it of [share, this.#excessShare]) it?.renew(Date.now());
    });
    scope.defer(() => {
      this.#upload?.stop();
      this.#upload = undefined;
      this.#release();
    });
    return share;
  }

  #parse(bytes: Uint8Array): JsonBody | Refusal {
    const json = readJsonBody(bytes, this.#request.headers);
    if (json instanceof Refusal) return json;
    this.#abridged = json.abridged;
    if (!json.abridged) return json;
    // A rewrite copies all but the long strings, which keep the original in memory meanwhile.
    const heldBytes = bytes.length + json.abridged.length;
    this.#excessShare ??= memoryBudget.share(NO_TENANT);
    const fits =
      growTo(this.#openShare(), Math.min(heldBytes, READ_BYTES_MAX)) &&
      growTo(this.#excessShare, Math.max(0, heldBytes - READ_BYTES_MAX));
    return fits ? json : NO_MEMORY;
  }

  async #pump(
    reader: ReadableStreamDefaultReader<Uint8Array>,
    writer: WritableStreamDefaultWriter,
    { bytesMax, stallMs }: Forwarding,
  ): Promise<void> {
    const scope = this.#scope;
    const onStall = (): void => {
      // In a conversation both ways, the caller may be waiting for what the upstream says.
      const isDuplex = this.#isAnswered && this.#declaredBytes === undefined;
      if (!isDuplex) scope.interrupt("stalled");
    };
    // The waits for one piece add up, or a byte now and then would keep the slot.
    let piece = { endBytes: PIECE_BYTES, waitedMs: 0 };
    for (let bytes = 0; ;) {
      if (bytes >= piece.endBytes) piece = { endBytes: bytes + PIECE_BYTES, waitedMs: 0 };
      this.isUploading = true;
      const askedAtMs = Date.now();
      const stopTimer =
        stallMs === undefined
          ? undefined
          : scope.timers.after(Math.max(0, stallMs - piece.waitedMs), onStall);
      const next = await reader.read().catch(() => undefined);
      stopTimer?.();
      piece.waitedMs += Date.now() - askedAtMs;
      this.isUploading = false;
      if (!next) return scope.interrupt("client_left");
      if (next.done) return writer.close();
      bytes += next.value.length;
      if (bytes > bytesMax) return scope.interrupt("body_too_large");
      await writer.write(next.value);
    }
  }

  async #read(bytesMax = this.#readBytesMax): Promise<Uint8Array | Refusal> {
    const body = this.#request.body as ReadableStream<Uint8Array> | null;
    if (!body) return new Uint8Array();
    const bytes = await readWithin(body, bytesMax, this.#openShare());
    if (bytes instanceof Refusal) this.#release();
    else this.#bytes = bytes;
    return bytes;
  }
}
