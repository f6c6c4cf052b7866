import { RpcTarget } from "cloudflare:workers";
import type { CountMeter } from "../src/limits/limit.ts";
import type { Amounts, Settlement } from "../src/limits/settlement.ts";
import type { Holding } from "../src/limits/slots.ts";
import type { StreamReport } from "../src/streams/pipeline.ts";
import type { Relay } from "../src/streams/relay.ts";
import { openRelay } from "../src/tenant/open-relay.ts";
import type { PermitRpc, RelaySpec, UpstreamNews } from "../src/tenant/rpc.ts";

export interface Holdings {
  readonly tenant: string;
  readonly slots: Holding | undefined;
  readonly settlement: Settlement;
  readonly onNews: (news: UpstreamNews) => void;
}

export class Permit extends RpcTarget implements PermitRpc {
  readonly #held: Holdings;
  #relay: Relay | undefined;

  constructor(held: Holdings) {
    super();
    this.#held = held;
  }

  release(meter: CountMeter): void {
    this.#held.slots?.release(meter);
  }

  relay(body: ReadableStream<Uint8Array>, spec: RelaySpec): ReadableStream<Uint8Array> {
    this.#relay = openRelay(body, spec, this.#held.tenant);
    return this.#relay.frames;
  }

  renew(news?: UpstreamNews): void {
    if (news) this.#held.onNews(news);
    this.#relay?.renew();
  }

  stopRelay(): StreamReport | undefined {
    this.#relay?.close();
    return this.#relay?.report();
  }

  settle(used: Amounts, news?: UpstreamNews): void {
    this.#held.slots?.release();
    this.#held.settlement.settle(used, Date.now());
    if (news) this.#held.onNews(news);
  }

  [Symbol.dispose](): void {
    this.#relay?.close();
    this.settle({});
  }
}
