import { RpcTarget } from "cloudflare:workers";
import type { CountMeter } from "../src/limits/limit.ts";
import type { Amounts, Settlement } from "../src/limits/settlement.ts";
import type { Holding } from "../src/limits/slots.ts";
import type { StreamReport } from "../src/streams/pipeline.ts";
import type { Relay } from "../src/streams/relay.ts";
import { openRelay } from "../src/tenant/open-relay.ts";
import type { PermitRpc, RelaySpec } from "../src/tenant/rpc.ts";

export class Permit extends RpcTarget implements PermitRpc {
  readonly #tenant: string;
  readonly #holding: Holding | undefined;
  readonly #settlement: Settlement;
  #relay: Relay | undefined;

  constructor(tenant: string, holding: Holding | undefined, settlement: Settlement) {
    super();
    this.#tenant = tenant;
    this.#holding = holding;
    this.#settlement = settlement;
  }

  release(meter: CountMeter): void {
    this.#holding?.release(meter);
  }

  relay(body: ReadableStream<Uint8Array>, spec: RelaySpec): ReadableStream<Uint8Array> {
    this.#relay = openRelay(body, spec, this.#tenant);
    return this.#relay.frames;
  }

  renew(): void {
    this.#relay?.renew();
  }

  stopRelay(): StreamReport | undefined {
    this.#relay?.close();
    return this.#relay?.report();
  }

  settle(used: Amounts): void {
    this.#settlement.settle(used, Date.now());
  }

  [Symbol.dispose](): void {
    this.#holding?.release();
    this.#relay?.close();
    this.settle({});
  }
}
