import type { Descriptor, Subject } from "../../core/limits/descriptor.ts";
import { isLlmProtocol } from "../../core/protocols/protocol.ts";
import type { StreamReport } from "../../core/streams/pipeline.ts";
import type { Relay } from "../../core/streams/relay.ts";
import type { Platform } from "../storage/platform.ts";
import { openRelay } from "./open-relay.ts";
import type { OpenStream, OpenStreams } from "./open-streams.ts";
import type { ProviderIds } from "./provider-ids.ts";
import type { CloseSocket, Denied, RelaySpec } from "./rpc.ts";

/** What a stream needs of its tenant. */
export interface StreamHost {
  readonly stores: { readonly streams: OpenStreams; readonly providerIds: ProviderIds };
  readonly platform: Platform;
  /** Says why a caller may no longer ask at all, or nothing if it may. */
  denialOf(subject: Subject): Denied | undefined;
}

/**
 * One request's relayed stream or WebSocket. It is listed among the tenant's open streams, and is
 * closed when its caller loses access. It knows nothing of limits.
 */
export class RequestStream {
  readonly #descriptor: Descriptor;
  readonly #host: StreamHost;
  readonly #onClose: () => void;
  readonly #cleanUps: (() => void)[] = [];
  #relay: Relay | undefined;
  #listed: OpenStream | undefined;

  /** `onClose` is called when the tenant's object ends the stream, before its client hears of it. */
  constructor(descriptor: Descriptor, host: StreamHost, onClose: () => void) {
    this.#descriptor = descriptor;
    this.#host = host;
    this.#onClose = onClose;
  }

  relay(body: Relay["frames"], spec: RelaySpec, onAnswer?: () => void): Relay["frames"] {
    const ids = spec.idSource && this.#host.stores.providerIds.follow(spec.idSource);
    if (ids) this.#cleanUps.push(() => ids.close());
    const relay = (this.#relay = openRelay(body, spec, this.#descriptor.tenant, onAnswer, ids));
    this.#cleanUps.push(() => relay.close());
    this.#list(spec.format, (reason) => {
      // A model's answer is read on for its usage, and keeps its slots meanwhile.
      if (!isLlmProtocol(spec.protocol)) this.#onClose();
      relay.fail(reason);
    });
    return relay.frames;
  }

  watchSocket(close: CloseSocket): void {
    // A function that came by RPC is lent for the call only, unless it is duplicated.
    const kept = (close as CloseSocket & { dup(): CloseSocket & Disposable }).dup();
    this.#cleanUps.push(() => kept[Symbol.dispose]());
    this.#list("websocket", (reason) => {
      this.#onClose();
      Promise.resolve(kept(reason)).catch(() => {});
    });
  }

  renew(): StreamReport | undefined {
    this.#closeIfDenied();
    return this.#relay?.renew();
  }

  stopRelay(): StreamReport | undefined {
    this.dispose();
    return this.#relay?.report();
  }

  dispose(): void {
    for (const cleanUp of this.#cleanUps.splice(0)) cleanUp();
  }

  #list(kind: OpenStream["kind"], close: OpenStream["close"]): void {
    const { requestId: id, route, user, key } = this.#descriptor;
    const identity = { id, kind, route, user, key, openedAtMs: this.#host.platform.now() };
    this.#listed = { ...identity, figures: () => this.#relay?.figures() ?? {}, close };
    this.#cleanUps.push(this.#host.stores.streams.add(this.#listed));
    this.#closeIfDenied();
  }

  /** Closes the stream if its key has expired or been revoked since admission, or its tenant suspended. */
  #closeIfDenied(): void {
    const denial = this.#host.denialOf(this.#descriptor);
    const reason = denial?.code === "suspended" ? "suspended" : "revoked";
    if (denial) this.#host.stores.streams.close(reason, (it) => it === this.#listed);
  }
}
