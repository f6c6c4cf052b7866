import { RpcTarget } from "cloudflare:workers";
import type { CountMeter } from "../src/limits/limit.ts";
import type { Holding } from "../src/limits/slots.ts";
import type { Relay } from "../src/streams/relay.ts";
import { openRelay } from "../src/tenant/open-relay.ts";
import type { PermitRpc, RelaySpec } from "../src/tenant/rpc.ts";

export class Permit extends RpcTarget implements PermitRpc {
  readonly #tenant: string;
  readonly #holding: Holding | undefined;
  #relay: Relay | undefined;

  constructor(tenant: string, holding: Holding | undefined) {
    super();
    this.#tenant = tenant;
    this.#holding = holding;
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

  [Symbol.dispose](): void {
    this.#holding?.release();
    this.#relay?.close();
  }
}
