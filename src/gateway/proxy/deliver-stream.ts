import { createHeartbeat } from "../../core/protocols/heartbeat.ts";
import { readInChunks, type ChunkReader } from "../../core/streams/chunk-reader.ts";
import type { StreamFailure } from "../../core/streams/failure.ts";
import { FrameReader } from "../../core/streams/frames.ts";
import { BATCH_BYTES } from "../../core/streams/outbox.ts";
import type { StreamReport } from "../../core/streams/pipeline.ts";
import { removeHopByHop } from "../../lib/http/hop-by-hop.ts";
import { memoryBudget, SHARE_LIFETIME_MS, type Share } from "../../lib/util/byte-budget.ts";
import type { Chunk } from "../../lib/util/bytes.ts";
import { openRelay } from "../../state/tenant/open-relay.ts";
import type { PermitStub, RelaySpec } from "../../state/tenant/rpc.ts";
import type { CostMeter } from "../admission/cost-meter.ts";
import type { BodyReader, WatchingScanner } from "../admission/usage-wait.ts";
import { respond, type Reply } from "../request/reply.ts";
import type { Scope } from "../request/scope.ts";
import { StreamMetrics } from "../telemetry/stream.ts";
import type { Telemetry } from "../telemetry/telemetry.ts";
import { StreamWriter } from "./stream-writer.ts";
import { UpstreamFeed } from "./upstream-feed.ts";

type Ending = StreamFailure | "ok" | "client_left";

/** Where a stream or a WebSocket goes, and who holds it. */
export interface Channel {
  readonly reply: Reply;
  readonly telemetry: Telemetry;
  /** Whose share of memory it takes. */
  readonly tenant: string;
  /** The permit that holds its slots, if its caller has a tenant. */
  readonly permit: PermitStub | undefined;
  /** Sees events before the client does. They wait for its result. */
  readonly beforeWrite?: (events: Uint8Array) => Promise<void> | undefined;
}

/** Carries one stream from the upstream, through the relay, to the client, and says how it ended. */
class StreamDelivery {
  readonly writer: StreamWriter;
  readonly #channel: Channel;
  readonly #scope: Scope;
  readonly #spec: RelaySpec;
  readonly #costMeter: CostMeter;
  readonly #share: Share;
  readonly #metrics: StreamMetrics;
  #stopRelay: (() => Promise<StreamReport | undefined>) | undefined;
  #isOver = false;

  constructor(channel: Channel, spec: RelaySpec, costMeter: CostMeter) {
    const { reply, telemetry, tenant } = channel;
    const { scope } = reply;
    this.#channel = channel;
    this.#costMeter = costMeter;
    this.#scope = scope;
    this.#spec = spec;
    this.#share = memoryBudget.share(tenant);
    const heartbeat = createHeartbeat(spec.protocol, spec.format);
    this.writer = new StreamWriter(heartbeat, spec.options, {
      onStall: () => this.#end("stalled"),
      onClientLeft: () => this.#end("client_left"),
    });
    this.#metrics = new StreamMetrics(telemetry, reply, spec.format, this.writer);
    scope.cancellation.onCancel(() => {
      const { interruption = "client_left" } = scope;
      this.#end(interruption === "body_too_large" ? "client_left" : interruption);
    });
  }

  async run(body: BodyReader): Promise<void> {
    try {
      const feed = new UpstreamFeed(body);
      this.#scope.defer(() => feed.stop());
      await this.#forward(await this.#relay(feed.readable), feed);
    } finally {
      // Unless the report came, the relay was lost.
      this.#end("relay_lost");
    }
  }

  /** Without a tenant's object, the same relay runs here. */
  async #relay(body: ReadableStream<Uint8Array>): Promise<ReadableStream<Uint8Array>> {
    const { permit, tenant } = this.#channel;
    if (permit) {
      this.#keepRenewing(() => permit.renew());
      this.#stopRelay = () => permit.stopRelay();
      return permit.relay(body, this.#spec);
    }
    const relay = openRelay(body, this.#spec, tenant);
    this.#keepRenewing(() => Promise.resolve(relay.renew()));
    this.#scope.defer(() => relay.close());
    this.#stopRelay = () => Promise.resolve(relay.report());
    return relay.frames;
  }

  #keepRenewing(renewRelay: () => Promise<StreamReport | undefined>): void {
    this.#scope.keepRenewing(() => {
      this.#share.renew(Date.now());
      renewRelay().then(
        (report) => {
          if (!report || this.#isOver) return;
          this.#costMeter.observe(report.evidence);
          this.#metrics.progress(report);
        },
        () => this.#end("relay_lost"),
      );
    });
  }

  async #forward(frames: ReadableStream<Uint8Array>, feed: UpstreamFeed): Promise<void> {
    const reader = readInChunks(frames);
    this.#scope.defer(() => void reader.cancel().catch(() => {}));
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
      const pause = this.#channel.beforeWrite?.(frame.bytes);
      if (pause) await pause;
      await this.writer.write(frame.bytes);
    }
    return true;
  }

  #end(ending: Ending, report?: StreamReport): void {
    if (this.#isOver) return;
    this.#isOver = true;
    const scope = this.#scope;
    // The relay has seen all of this stream, so the scanner need not parse what it has kept.
    if (ending === "ok") this.#costMeter.follow(undefined);
    if (report || ending === "relay_lost" || !this.#stopRelay) {
      this.#record(report);
      scope.finish(ending);
    } else {
      // The relay has the stream's last figures, and any cost that the upstream has stated.
      scope.finishAfter(
        this.#stopRelay().then((seen) => this.#record(seen)),
        ending,
      );
    }
    if (ending === "client_left") {
      this.#share.release();
      this.writer.abort().catch(() => {});
      return;
    }
    const error = { format: this.#spec.format, requestId: scope.id, findings: report ?? {} };
    const finalEvent =
      ending === "ok"
        ? ""
        : this.#channel.reply.errorFormat.streamError({ ...error, failure: ending });
    scope.waitUntil(this.#close(finalEvent));
  }

  #record(report: StreamReport | undefined): void {
    this.#costMeter.observe(report?.evidence);
    if (report) this.#metrics.update(report);
  }

  /** The final event waits for a stalled client as long as it likes, unless a large event is ahead of it. */
  async #close(finalEvent: string): Promise<void> {
    const giveUp = (): void => void this.writer.abort().catch(() => {});
    const timer = this.writer.unsentBytes > 0 ? setTimeout(giveUp, SHARE_LIFETIME_MS) : null;
    try {
      await this.writer.close(finalEvent);
    } finally {
      clearTimeout(timer);
      this.#share.release();
    }
  }
}

/** Relays an event stream to the client. The request ends with it. */
export function deliverStream(
  channel: Channel,
  upstream: Response,
  spec: RelaySpec,
  costMeter: CostMeter,
  scanner?: WatchingScanner,
): Response {
  const headers = removeHopByHop(new Headers(upstream.headers));
  // The bytes change, and an encoder would sit on small events.
  for (const name of ["content-length", "content-encoding"]) headers.delete(name);
  if (!headers.get("cache-control")?.includes("no-transform"))
    headers.append("cache-control", "no-transform");

  const delivery = new StreamDelivery(channel, spec, costMeter);
  const body = ((upstream.body ?? new Blob([]).stream()) as ReadableStream<Chunk>).getReader();
  channel.reply.scope.waitUntil(delivery.run(costMeter.usageWait?.watch(body, scanner) ?? body));
  const { status, statusText } = upstream;
  return respond(
    channel.reply,
    new Response(delivery.writer.readable, { status, statusText, headers }),
  );
}
