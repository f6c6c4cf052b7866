import { createHeartbeat } from "../../core/protocols/heartbeat.ts";
import { readInChunks, type ChunkReader } from "../../core/streams/chunk-reader.ts";
import type { StreamFailure } from "../../core/streams/failure.ts";
import { FrameReader } from "../../core/streams/frames.ts";
import { BATCH_BYTES } from "../../core/streams/outbox.ts";
import type { StreamReport } from "../../core/streams/pipeline.ts";
import { removeHopByHop } from "../../lib/http/hop-by-hop.ts";
import { memoryBudget, SHARE_LIFETIME_MS, type Share } from "../../lib/util/byte-budget.ts";
import { openRelay } from "../../state/tenant/open-relay.ts";
import type { PermitStub, RelaySpec } from "../../state/tenant/rpc.ts";
import type { CostMeter } from "../admission/bill.ts";
import { respond } from "../request/answer.ts";
import type { Exchange } from "../request/exchange.ts";
import { StreamMetrics } from "../telemetry/stream.ts";
import { StreamWriter } from "./stream-writer.ts";
import { UpstreamFeed } from "./upstream-feed.ts";

type Ending = StreamFailure | "ok" | "client_left";

/** Carries one stream from the upstream, through the relay, to the client, and says how it ended. */
class StreamDelivery {
  readonly writer: StreamWriter;
  readonly #exchange: Exchange;
  readonly #spec: RelaySpec;
  readonly #costMeter: CostMeter;
  readonly #share: Share;
  readonly #watch: StreamMetrics;
  #stopRelay: (() => Promise<StreamReport | undefined>) | undefined;
  #isOver = false;

  constructor(exchange: Exchange, spec: RelaySpec, costMeter: CostMeter) {
    this.#costMeter = costMeter;
    this.#exchange = exchange;
    this.#spec = spec;
    this.#share = memoryBudget.share(exchange.tenant ?? "");
    const heartbeat = createHeartbeat(spec.protocol, spec.format);
    this.writer = new StreamWriter(heartbeat, spec.options, {
      onStall: () => this.#end("stalled"),
      onClientLeft: () => this.#end("client_left"),
    });
    this.#watch = new StreamMetrics(exchange, spec.format, this.writer);
    exchange.cancellation.onCancel(() => {
      const { interruption = "client_left" } = exchange;
      this.#end(interruption === "body_too_large" ? "client_left" : interruption);
    });
  }

  async run(body: ReadableStream, permit: PermitStub | undefined): Promise<void> {
    try {
      const feed = new UpstreamFeed(body as ReadableStream<Uint8Array>);
      this.#exchange.defer(() => feed.stop());
      await this.#forward(await this.#relay(feed.readable, permit), feed);
    } finally {
      // Unless the report came, the relay was lost.
      this.#end("relay_lost");
    }
  }

  /** Without a tenant's object, the same relay runs here. */
  async #relay(
    body: ReadableStream<Uint8Array>,
    permit: PermitStub | undefined,
  ): Promise<ReadableStream<Uint8Array>> {
    const exchange = this.#exchange;
    if (permit) {
      this.#keepRenewing(() => permit.renew());
      this.#stopRelay = () => permit.stopRelay();
      return permit.relay(body, this.#spec);
    }
    const relay = openRelay(body, this.#spec, exchange.tenant ?? "");
    this.#keepRenewing(() => Promise.resolve(relay.renew()));
    exchange.defer(() => relay.close());
    this.#stopRelay = () => Promise.resolve(relay.report());
    return relay.frames;
  }

  #keepRenewing(renewRelay: () => Promise<StreamReport | undefined>): void {
    this.#exchange.keepRenewing(() => {
      this.#share.renew(Date.now());
      renewRelay().then(
        (report) => report && this.#watch.progress(report),
        () => this.#end("relay_lost"),
      );
    });
  }

  async #forward(frames: ReadableStream<Uint8Array>, feed: UpstreamFeed): Promise<void> {
    const reader = readInChunks(frames);
    this.#exchange.defer(() => void reader.cancel().catch(() => {}));
    const frameReader = new FrameReader();
    while (!this.#isOver && (await this.#forwardChunk(reader, frameReader, feed))) {
      if (this.#isOver) return;
      // A batch of small events must get through when the budget is spent.
      const budgetedBytes = Math.max(0, frameReader.pendingBytes - BATCH_BYTES);
      if (!this.#share.resize(budgetedBytes, Date.now())) return this.#end("overloaded");
    }
  }

  /** False at the end. A function of its own, as a loop that waits would keep its last frame. */
  async #forwardChunk(
    reader: ChunkReader,
    frameReader: FrameReader,
    feed: UpstreamFeed,
  ): Promise<boolean> {
    const next = await reader.read();
    if (next.done || this.#isOver) return false;
    for (const frame of frameReader.push(next.value)) {
      if (frame.kind === "report") {
        const { report } = frame;
        this.#end(report.failure ?? (feed.isBroken ? "upstream_broken" : "ok"), report);
        return false;
      }
      await this.writer.write(frame.bytes);
    }
    return true;
  }

  #end(ending: Ending, report?: StreamReport): void {
    if (this.#isOver) return;
    this.#isOver = true;
    const exchange = this.#exchange;
    this.#costMeter.isUsageLost = ending === "relay_lost";
    if (report || ending === "relay_lost" || !this.#stopRelay) {
      this.#record(report);
      exchange.finish(ending);
    } else {
      // What the relay has seen of the output decides what leaving early costs.
      exchange.finishAfter(
        this.#stopRelay().then((seen) => this.#record(seen)),
        ending,
      );
    }
    if (ending === "client_left") {
      this.#share.release();
      this.writer.abort().catch(() => {});
      return;
    }
    const error = { format: this.#spec.format, requestId: exchange.id, findings: report ?? {} };
    const lastWords =
      ending === "ok" ? "" : exchange.errorFormat.streamError({ ...error, failure: ending });
    exchange.inBackground(this.#close(lastWords));
  }

  #record(report: StreamReport | undefined): void {
    this.#costMeter.observe(report?.evidence);
    if (report) this.#watch.update(report);
  }

  /** The last words wait for a stalled client as long as it likes, unless a large event is ahead of them. */
  async #close(lastWords: string): Promise<void> {
    const giveUp = (): void => void this.writer.abort().catch(() => {});
    const timer = this.writer.unsentBytes > 0 ? setTimeout(giveUp, SHARE_LIFETIME_MS) : null;
    try {
      await this.writer.close(lastWords);
    } finally {
      clearTimeout(timer);
      this.#share.release();
    }
  }
}

export function deliverStream(
  exchange: Exchange,
  upstream: Pick<Response, "status" | "statusText" | "headers"> & { body: ReadableStream },
  spec: RelaySpec,
  permit: PermitStub | undefined,
  costMeter: CostMeter,
): Response {
  const headers = removeHopByHop(new Headers(upstream.headers));
  // The bytes change, and an encoder would sit on small events.
  for (const name of ["content-length", "content-encoding"]) headers.delete(name);
  if (!headers.get("cache-control")?.includes("no-transform"))
    headers.append("cache-control", "no-transform");

  const delivery = new StreamDelivery(exchange, spec, costMeter);
  exchange.inBackground(delivery.run(upstream.body, permit));
  const { status, statusText } = upstream;
  return respond(exchange, delivery.writer.readable, { status, statusText, headers });
}
