import { PROTOCOLS } from "../../core/protocols/index.ts";
import { readResponse } from "../../core/streams/chunk-reader.ts";
import { packBare } from "../../core/streams/outbox.ts";
import type { StreamReport } from "../../core/streams/pipeline.ts";
import { Relay, type Sink } from "../../core/streams/relay.ts";
import { memoryBudget } from "../../lib/util/byte-budget.ts";
import type { RelaySpec } from "../../state/tenant/rpc.ts";
import type { CostMeter } from "../admission/cost-meter.ts";
import type { UsageWait } from "../admission/usage-wait.ts";
import type { Scope } from "../request/scope.ts";
import type { StreamListing } from "./stream-listing.ts";
import { relayedAs, type Relayed, type StreamRelay } from "./stream-relay.ts";
import type { StreamWriter } from "./stream-writer.ts";

interface Setup {
  readonly response: Response;
  readonly spec: RelaySpec;
  readonly scope: Scope;
  readonly costMeter: CostMeter;
  /** Whose share of memory it takes. */
  readonly tenant: string;
  /** Absent for an answer that is only read for its usage. */
  readonly writer?: StreamWriter;
  /** Absent for a stream that no tenant's object knows of. */
  readonly listing?: StreamListing;
}

/** Relays a stream in one loop in the Worker. When it is stopped, that loop reads on for a model's usage. */
export class WorkerRelay implements StreamRelay {
  readonly #relay: Relay;
  readonly #listing: StreamListing | undefined;
  readonly #usageWait: UsageWait | undefined;

  constructor({ response, spec, scope, costMeter, tenant, writer, listing }: Setup) {
    const { protocol, format, options, context } = spec;
    const write: Sink["write"] = (bytes, isPartial) =>
      writer?.write(bytes, isPartial) ?? Promise.resolve();
    const sink: Sink = {
      pack: packBare,
      write: (bytes, isPartial) =>
        listing?.catchUp()?.then(() => write(bytes, isPartial)) ?? write(bytes, isPartial),
    };
    const relay = new Relay(readResponse(response), sink, {
      format,
      options,
      inspector: PROTOCOLS[protocol].createInspector(options.rules, context, listing),
      share: memoryBudget.share(tenant),
    });
    this.#relay = relay;
    this.#listing = listing;
    this.#usageWait = costMeter.usageWait;
    costMeter.follow(relay);
    scope.defer(() => relay.close());
    listing?.open(format, relay);
  }

  async run(): Promise<Relayed> {
    const isBroken = await this.#relay.read().then(
      () => false,
      () => true,
    );
    // It reads a last event that lacks its ending at once, and that may hold the usage.
    const drained = this.#relay.drain();
    this.#usageWait?.end();
    await drained;
    return relayedAs(this.#relay.report(), isBroken);
  }

  renew(): Promise<StreamReport> {
    this.#listing?.renew();
    return Promise.resolve(this.#relay.renew());
  }

  stop(): Promise<StreamReport> {
    const relay = this.#relay;
    const report = relay.report();
    this.#listing?.close();
    if (relay.hasFinalUsage) this.#usageWait?.end();
    if (this.#usageWait?.isOver === false) relay.mute();
    else relay.close();
    return Promise.resolve(report);
  }
}
