import type { StreamReport } from "../../core/streams/pipeline.ts";
import { removeHopByHop } from "../../lib/http/hop-by-hop.ts";
import { memoryBudget, SHARE_LIFETIME_MS, type Share } from "../../lib/util/byte-budget.ts";
import type { PermitStub, RelaySpec } from "../../state/tenant/rpc.ts";
import type { CostMeter } from "../admission/cost-meter.ts";
import { respond, type Reply } from "../request/reply.ts";
import type { Scope } from "../request/scope.ts";
import { StreamMetrics } from "../telemetry/stream.ts";
import type { Telemetry } from "../telemetry/telemetry.ts";
import { ObjectRelay } from "./object-relay.ts";
import { StreamListing, type ModelCall } from "./stream-listing.ts";
import type { Ending, Relayed, StreamRelay } from "./stream-relay.ts";
import { StreamWriter } from "./stream-writer.ts";
import { WorkerRelay } from "./worker-relay.ts";

const LOST: Relayed = { ending: "relay_lost" };

/** Where a stream goes, and who holds it. */
export interface Channel {
  readonly reply: Reply;
  readonly telemetry: Telemetry;
  /** Whose share of memory it takes. */
  readonly tenant: string;
  /** The permit that holds its slots, if its caller has a tenant. */
  readonly permit: PermitStub | undefined;
  /** Set for a model's answer, which keeps its place in the tenant's object without passing through. */
  readonly modelCall?: ModelCall;
}

/** Carries one stream from the upstream, through a relay, to the client, and says how it ended. */
class StreamDelivery {
  readonly writer: StreamWriter;
  readonly #channel: Channel;
  readonly #scope: Scope;
  readonly #spec: RelaySpec;
  readonly #costMeter: CostMeter;
  /** Counts what has left the relay, and is not yet with the client. */
  readonly #share: Share;
  readonly #metrics: StreamMetrics;
  readonly #relay: StreamRelay;
  #isOver = false;

  constructor(channel: Channel, upstream: Response, spec: RelaySpec, costMeter: CostMeter) {
    const { reply, telemetry, tenant } = channel;
    const { scope } = reply;
    this.#channel = channel;
    this.#costMeter = costMeter;
    this.#scope = scope;
    this.#spec = spec;
    this.#share = memoryBudget.share(tenant);
    this.writer = new StreamWriter(spec, {
      onStall: () => this.#end("stalled"),
      onClientLeft: () => this.#end("client_left"),
    });
    this.#metrics = new StreamMetrics(telemetry, reply, spec.format, this.writer);
    this.#relay = this.#openRelay(upstream);
    scope.keepRenewing(() => this.#renew());
    scope.cancellation.onCancel(() => {
      const { interruption = "client_left" } = scope;
      this.#end(interruption === "body_too_large" ? "client_left" : interruption);
    });
  }

  async run(): Promise<void> {
    const { ending, report } = await this.#relay.run().catch(() => LOST);
    this.#end(ending, report);
  }

  /** A stream that has something to conflate goes through its tenant's object, if it has one. */
  #openRelay(response: Response): StreamRelay {
    const { permit, tenant, modelCall } = this.#channel;
    const { writer } = this;
    const shared = { response, spec: this.#spec, scope: this.#scope, writer };
    if (permit && !modelCall) return new ObjectRelay({ ...shared, permit, share: this.#share });
    const listing =
      permit &&
      modelCall &&
      new StreamListing(permit, modelCall, this.#scope, (reason) => this.#end(reason));
    return new WorkerRelay({ ...shared, tenant, costMeter: this.#costMeter, listing });
  }

  #renew(): void {
    if (this.#isOver) return;
    this.#share.renew(Date.now());
    this.#relay.renew().then(
      (report) => {
        if (!report || this.#isOver) return;
        this.#costMeter.observe(report.evidence);
        this.#metrics.progress(report);
      },
      () => this.#end("relay_lost"),
    );
  }

  #end(ending: Ending, report?: StreamReport): void {
    if (this.#isOver) return;
    this.#isOver = true;
    const scope = this.#scope;
    if (report || ending === "relay_lost") {
      this.#record(report);
      scope.finish(ending);
    } else {
      // The relay has the stream's last figures, and any cost that the upstream has stated.
      scope.finishAfter(
        this.#relay.stop().then((seen) => this.#record(seen)),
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
    const { pinnedBytes } = this.writer;
    this.#share.resize(pinnedBytes, Date.now());
    const giveUp = (): void => void this.writer.abort().catch(() => {});
    const timer = pinnedBytes > 0 ? setTimeout(giveUp, SHARE_LIFETIME_MS) : null;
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
): Response {
  const headers = removeHopByHop(new Headers(upstream.headers));
  // The bytes change, and an encoder would sit on small events.
  for (const name of ["content-length", "content-encoding"]) headers.delete(name);
  if (!headers.get("cache-control")?.includes("no-transform"))
    headers.append("cache-control", "no-transform");

  const delivery = new StreamDelivery(channel, upstream, spec, costMeter);
  channel.reply.scope.waitUntil(delivery.run());
  const { status, statusText } = upstream;
  return respond(
    channel.reply,
    new Response(delivery.writer.readable, { status, statusText, headers }),
  );
}
