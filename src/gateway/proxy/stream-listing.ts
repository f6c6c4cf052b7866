import { MADE_IDS_MAX } from "../../core/protocols/llm/made-ids.ts";
import type { IdSink } from "../../core/protocols/protocol.ts";
import type { Relay } from "../../core/streams/relay.ts";
import type { StreamFormat } from "../../lib/http/head.ts";
import { inTime } from "../../runtime/objects.ts";
import type { CloseReason } from "../../state/tenant/open-streams.ts";
import { closeReasonOf, type PermitStub } from "../../state/tenant/rpc.ts";
import type { Grant, NotGranted } from "../admission/limiter.ts";
import type { IdSource } from "../admission/provider-state.ts";
import type { Scope } from "../request/scope.ts";

/** What a model's stream needs of its admission. */
export interface ModelCall {
  /** Set if the ids that the stream makes become its tenant's. */
  readonly idSource: IdSource | undefined;
  /** Settles its hold, once its usage is final. */
  settle(): Promise<void> | undefined;
  /** Takes its slots again, in an object that has restarted. */
  resume(): Promise<Grant | NotGranted>;
}

/** One permit's knowledge of the stream. */
interface Link {
  readonly permit: PermitStub;
  /** Gives up a permit that `resume` took. */
  readonly release?: () => void;
  isListed: boolean;
  /** How many of the ids the object has been told, and how many it has stored. */
  toldIds: number;
  storedIds: number;
}

/**
 * Keeps a stream that the Worker relays known to its tenant's object, which counts, lists and closes
 * it, and takes its ids. If the object restarts, the stream goes on and is made known again.
 */
export class StreamListing implements IdSink {
  readonly #call: ModelCall;
  readonly #scope: Scope;
  readonly #onClose: (reason: CloseReason) => void;
  readonly #openedAtMs = Date.now();
  readonly #ids = new Set<string>();
  #stream: { readonly format: StreamFormat; readonly relay: Relay } | undefined;
  /** Absent while the object does not know the stream. */
  #link: Link | undefined;
  /** The calls to the object that are under way, one after another. It never rejects. */
  #updating = Promise.resolve();
  /** What events wait for. */
  #telling: Promise<void> | undefined;
  #hasNews = false;
  #isComplete = false;
  #settlement: "early" | "due" | "done" = "early";
  #isClosed = false;

  constructor(
    permit: PermitStub,
    call: ModelCall,
    scope: Scope,
    onClose: (reason: CloseReason) => void,
  ) {
    this.#link = { permit, isListed: false, toldIds: 0, storedIds: 0 };
    this.#call = call;
    this.#scope = scope;
    this.#onClose = onClose;
    scope.defer(() => (this.#isClosed = true));
  }

  open(format: StreamFormat, relay: Relay): void {
    this.#stream = { format, relay };
    this.#tell();
  }

  add(ids: readonly string[]): void {
    const { idSource } = this.#call;
    for (const id of idSource ? ids : []) {
      if (this.#ids.has(id) || this.#ids.size >= MADE_IDS_MAX) continue;
      if (idSource?.echoes.includes(id)) continue;
      this.#ids.add(id);
      this.#hasNews = true;
    }
  }

  save(isFinal: boolean): void {
    this.#hasNews ||= !this.#isComplete && this.#ids.size > 0;
    this.#isComplete = true;
    if (!isFinal || this.#settlement !== "early" || !this.#call.idSource) return;
    if (this.#stream?.relay.hasFinalUsage) this.#settlement = "due";
  }

  /**
   * What must come before the events read so far are sent, if anything: that the object has let the
   * stream open and knows its ids, and that the hold is settled.
   */
  catchUp(): Promise<unknown> | undefined {
    if (this.#hasNews) this.#tell();
    if (this.#settlement !== "due") return this.#telling;
    this.#settlement = "done";
    return Promise.all([this.#telling, this.#call.settle()]);
  }

  /** Has the object check the caller's key, or tries again to make the stream known. */
  renew(): void {
    const link = this.#link;
    if (link) link.permit.renew().catch(() => this.#noteLost(link));
    else this.#tell();
  }

  /** Takes the stream off the list. It keeps its slots until its request ends. */
  close(): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    if (this.#link) this.#scope.waitUntil(this.#link.permit.stopRelay());
  }

  #noteLost(link: Link): void {
    if (this.#link !== link || this.#isClosed) return;
    this.#drop();
    this.#tell();
  }

  #drop(): void {
    this.#link?.release?.();
    this.#link = undefined;
  }

  /** An object that is slow to answer holds the events back only for a while. */
  #tell(): void {
    this.#hasNews = false;
    if (this.#isClosed) return;
    const updated = this.#updating.then(() => this.#update()).catch(() => this.#drop());
    this.#updating = updated;
    const telling = inTime(updated)
      .catch(() => {})
      .then(() => {
        if (this.#telling === telling) this.#telling = undefined;
      });
    this.#telling = telling;
  }

  async #update(): Promise<void> {
    try {
      if (this.#link) return await this.#send(this.#link);
    } catch {
      this.#drop();
    }
    if (this.#isClosed) return;
    const answer = await this.#call.resume();
    if (answer.kind === "denied") return this.#onClose(closeReasonOf(answer));
    if (answer.kind !== "granted" || !answer.relay) return;
    const release = (): void => void answer.settle({}, { refillFactor: 1 }, false);
    this.#link = { permit: answer.relay, release, isListed: false, toldIds: 0, storedIds: 0 };
    await this.#send(this.#link);
  }

  /** Tells the object what it does not know yet. */
  async #send(link: Link): Promise<void> {
    if (!link.isListed && !this.#isClosed) await this.#list(link);
    const { size } = this.#ids;
    const { idSource } = this.#call;
    const knownIds = this.#isComplete ? link.storedIds : link.toldIds;
    if (!idSource || knownIds === size || this.#isClosed) return;
    const ids = [...this.#ids].slice(link.toldIds);
    link.toldIds = size;
    if (this.#isComplete) link.storedIds = size;
    await link.permit.noteIds({ upstream: idSource.upstream, ids }, this.#isComplete);
  }

  async #list(link: Link): Promise<void> {
    if (!this.#stream) return;
    const { format, relay } = this.#stream;
    // The runtime disposes of a function when the object that kept it is gone.
    const close = Object.assign((reason: CloseReason) => this.#onClose(reason), {
      [Symbol.dispose]: () => link.isListed && this.#noteLost(link),
    });
    const figures = (): ReturnType<Relay["figures"]> => relay.figures();
    const stream = { format, openedAtMs: this.#openedAtMs, close, figures };
    const reason = await link.permit.watchStream(stream);
    link.isListed = true;
    if (reason) this.#onClose(reason);
  }
}
