import { readInChunks, readResponse, type ChunkReader } from "../../core/streams/chunk-reader.ts";
import { FrameReader } from "../../core/streams/frames.ts";
import { BATCH_BYTES } from "../../core/streams/outbox.ts";
import type { StreamReport } from "../../core/streams/pipeline.ts";
import type { Share } from "../../lib/util/byte-budget.ts";
import type { PermitStub, RelaySpec } from "../../state/tenant/rpc.ts";
import type { Scope } from "../request/scope.ts";
import { relayedAs, type Relayed, type StreamRelay } from "./stream-relay.ts";
import type { StreamWriter } from "./stream-writer.ts";
import { UpstreamFeed } from "./upstream-feed.ts";

interface Setup {
  readonly response: Response;
  readonly spec: RelaySpec;
  readonly scope: Scope;
  readonly permit: PermitStub;
  readonly writer: StreamWriter;
  /** Counts the frame that is being put together. */
  readonly share: Share;
}

/** Sends a stream through its tenant's object, and writes the whole events that come back. */
export class ObjectRelay implements StreamRelay {
  readonly #setup: Setup;
  readonly #frameReader = new FrameReader();
  #report: StreamReport | undefined;
  #isStopped = false;

  constructor(setup: Setup) {
    this.#setup = setup;
  }

  async run(): Promise<Relayed> {
    const { response, spec, scope, permit, share } = this.#setup;
    const feed = new UpstreamFeed(readResponse(response));
    scope.defer(() => feed.stop());
    const reader = readInChunks(await permit.relay(feed.readable, spec));
    scope.defer(() => void reader.cancel().catch(() => {}));
    while (await this.#forwardChunk(reader)) {
      // A batch of small events must get through when the budget is spent.
      const budgetedBytes = Math.max(0, this.#frameReader.pendingBytes - BATCH_BYTES);
      if (!share.resize(budgetedBytes, Date.now())) return { ending: "overloaded" };
    }
    return this.#report ? relayedAs(this.#report, feed.isBroken) : { ending: "relay_lost" };
  }

  renew(): Promise<StreamReport | undefined> {
    return this.#setup.permit.renew();
  }

  stop(): Promise<StreamReport | undefined> {
    this.#isStopped = true;
    return this.#setup.permit.stopRelay();
  }

  /** False at the end. A function of its own, as a loop that waits would keep its last frame. */
  async #forwardChunk(reader: ChunkReader): Promise<boolean> {
    const next = await reader.read();
    if (next.done) return false;
    for (const frame of this.#frameReader.push(next.value)) {
      if (frame.kind === "report") this.#report = frame.report;
      else await this.#setup.writer.write(frame.bytes);
    }
    return !this.#report && !this.#isStopped && this.#setup.scope.outcome === undefined;
  }
}
