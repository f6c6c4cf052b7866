import type { RelayFigures } from "../../core/streams/relay.ts";
import type { StreamFormat } from "../../lib/http/head.ts";

/** Why a tenant's object ends a stream. */
export type CloseReason = "closed" | "revoked" | "suspended";

/** What a stream's relay has counted. A WebSocket has no relay, and so no figures. */
export type StreamFigures = Partial<RelayFigures>;

export interface StreamIdentity {
  /** The id of the stream's request. */
  readonly id: string;
  readonly kind: StreamFormat | "websocket";
  readonly route: string;
  readonly user: string | undefined;
  readonly key: string | undefined;
  /** Whether it is the upstream's answer to a job, whose id is then `id`. */
  readonly isJob?: boolean;
  readonly openedAtMs: number;
}

export interface OpenStream extends StreamIdentity {
  figures(): StreamFigures | Promise<StreamFigures>;
  close(reason: CloseReason): void;
  /** Has a WebSocket look again at which limits apply to it. */
  readonly noteLimits?: () => void;
}

export type StreamState = StreamIdentity &
  StreamFigures & { readonly sequence: number; readonly ageMs: number };

/** The streams that a tenant has open, oldest first. */
export class OpenStreams {
  readonly #sequences = new Map<OpenStream, number>();
  #opened = 0;

  /** Lists a stream, and returns the way to take it off the list. */
  add(stream: OpenStream): () => void {
    this.#sequences.set(stream, ++this.#opened);
    return () => this.#sequences.delete(stream);
  }

  list(limit: number, afterSequence: number, nowMs: number): Promise<StreamState[]> {
    const wanted = [...this.#sequences].filter(([, sequence]) => sequence > afterSequence);
    const states = wanted.slice(0, limit).map(async ([stream, sequence]) => {
      const { id, kind, route, user, key, isJob, openedAtMs } = stream;
      const identity = { id, kind, route, user, key, isJob, openedAtMs };
      return { ...identity, sequence, ageMs: nowMs - openedAtMs, ...(await stream.figures()) };
    });
    return Promise.all(states);
  }

  /** Says that the tenant's limits have changed. */
  noteLimits(): void {
    for (const stream of this.#sequences.keys()) stream.noteLimits?.();
  }

  /** Closes the streams that `isMeant` picks, and returns them. */
  close(
    reason: CloseReason,
    isMeant: (stream: StreamIdentity) => boolean = () => true,
  ): StreamIdentity[] {
    // A job was accepted while its key was good, and runs on.
    const isSpared = ({ isJob }: StreamIdentity): boolean => reason === "revoked" && isJob === true;
    const meant = [...this.#sequences.keys()].filter((it) => isMeant(it) && !isSpared(it));
    for (const stream of meant) {
      this.#sequences.delete(stream);
      stream.close(reason);
    }
    return meant;
  }
}
