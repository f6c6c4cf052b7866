import type { Descriptor, Subject } from "../../core/limits/descriptor.ts";
import type { FramedRelay } from "../../core/streams/framed-relay.ts";
import type { StreamReport } from "../../core/streams/pipeline.ts";
import type { Platform } from "../storage/platform.ts";
import { openRelay } from "./open-relay.ts";
import type { CloseReason, OpenStream, OpenStreams, StreamFigures } from "./open-streams.ts";
import type { MadeIds, ProviderIds, StreamIds } from "./provider-ids.ts";
import {
  closeReasonOf,
  type CloseSocket,
  type Denied,
  type LimitWatcher,
  type RelaySpec,
  type WatchedStream,
} from "./rpc.ts";

type Frames = FramedRelay["frames"];

/** How long the list of streams waits for the figures that a Worker has. */
const FIGURES_MS_MAX = 1000;

/** A stream whose Worker does not answer is listed without figures. */
function askInTime(ask: WatchedStream["figures"]): Promise<StreamFigures> {
  const { promise, resolve } = Promise.withResolvers<StreamFigures>();
  const timer = setTimeout(() => resolve({}), FIGURES_MS_MAX);
  Promise.resolve(ask()).then(resolve, () => resolve({}));
  return promise.finally(() => clearTimeout(timer));
}

/** What a stream needs of its tenant. */
export interface StreamHost {
  readonly stores: { readonly streams: OpenStreams; readonly providerIds: ProviderIds };
  readonly platform: Platform;
  /** Says why a caller may no longer ask at all, or nothing if it may. */
  denialOf(subject: Subject): Denied | undefined;
}

/**
 * One request's stream or WebSocket. It is listed among the tenant's open streams, and is
 * closed when its caller loses access. It knows nothing of limits.
 */
export class RequestStream {
  readonly #descriptor: Descriptor;
  readonly #host: StreamHost;
  readonly #onClose: () => void;
  readonly #cleanUps: (() => void)[] = [];
  #relay: FramedRelay | undefined;
  #ids: StreamIds | undefined;
  #closedFor: CloseReason | undefined;
  #listed: OpenStream | undefined;

  /** `onClose` is called when the tenant's object ends the stream, before its client hears of it. */
  constructor(descriptor: Descriptor, host: StreamHost, onClose: () => void) {
    this.#descriptor = descriptor;
    this.#host = host;
    this.#onClose = onClose;
  }

  relay(body: Frames, spec: RelaySpec, onAnswer?: () => void): Frames {
    const relay = (this.#relay = openRelay(body, spec, this.#descriptor.tenant, onAnswer));
    this.#cleanUps.push(() => relay.close());
    this.#list({ kind: spec.format, figures: () => relay.figures() }, (reason) => {
      this.#onClose();
      relay.fail(reason);
    });
    return relay.frames;
  }

  /** A Worker of 0.1 gives no `watcher`. */
  watchSocket(
    close: CloseSocket,
    watcher: LimitWatcher | undefined,
    isLimited: () => boolean,
  ): void {
    const kept = this.#keep(close);
    const noteLimits = watcher && this.#keepTold(watcher, isLimited);
    this.#list({ kind: "websocket", figures: () => ({}), noteLimits }, (reason) => {
      this.#onClose();
      Promise.resolve(kept(reason)).catch(() => {});
    });
    noteLimits?.();
  }

  /** Closing it frees no slots, as a model's answer is read on for its usage. */
  watchStream({ format, openedAtMs, close, figures }: WatchedStream): CloseReason | undefined {
    const [keptClose, keptFigures] = [this.#keep(close), this.#keep(figures)];
    return this.#list(
      { kind: format, openedAtMs, figures: () => askInTime(keptFigures) },
      (reason) => void Promise.resolve(keptClose(reason)).catch(() => {}),
    );
  }

  noteIds({ upstream, ids }: MadeIds, isComplete: boolean): void {
    // What a closed stream has not shown its client is nobody's, and its tenant may be deleted.
    if (this.#closedFor) return;
    if (!this.#ids) {
      const followed = (this.#ids = this.#host.stores.providerIds.follow(upstream));
      this.#cleanUps.push(() => followed.close());
    }
    this.#ids.add(ids);
    if (isComplete) this.#ids.save();
  }

  renew(): StreamReport | undefined {
    this.#closeIfDenied();
    // An override may have expired.
    this.#listed?.noteLimits?.();
    return this.#relay?.renew();
  }

  stopRelay(): StreamReport | undefined {
    this.dispose();
    return this.#relay?.report();
  }

  dispose(): void {
    for (const cleanUp of this.#cleanUps.splice(0)) cleanUp();
  }

  /** A function that came by RPC is lent for the call only, unless it is duplicated. */
  #keep<Lent>(lent: Lent): Lent {
    const kept = (lent as Lent & { dup(): Lent & Disposable }).dup();
    this.#cleanUps.push(() => kept[Symbol.dispose]());
    return kept;
  }

  /** Returns a function that tells the watcher, if what `read` says has changed. */
  #keepTold({ isLimited, setLimited }: LimitWatcher, read: () => boolean): () => void {
    const tell = this.#keep(setLimited);
    let told = isLimited;
    return () => {
      if (read() !== told) Promise.resolve(tell((told = !told))).catch(() => {});
    };
  }

  #list(
    stream: Pick<OpenStream, "kind" | "figures" | "noteLimits"> & { readonly openedAtMs?: number },
    close: OpenStream["close"],
  ): CloseReason | undefined {
    const { requestId: id, route, user, key, isJob } = this.#descriptor;
    const identity = { id, route, user, key, isJob, openedAtMs: this.#host.platform.now() };
    this.#listed = { ...identity, ...stream, close: (reason) => close((this.#closedFor = reason)) };
    this.#cleanUps.push(this.#host.stores.streams.add(this.#listed));
    this.#closeIfDenied();
    return this.#closedFor;
  }

  /** Closes the stream if its key has expired or been revoked since admission, or its tenant suspended. */
  #closeIfDenied(): void {
    const denial = this.#host.denialOf(this.#descriptor);
    if (denial) this.#host.stores.streams.close(closeReasonOf(denial), (it) => it === this.#listed);
  }
}
