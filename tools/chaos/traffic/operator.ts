import type { Gateway } from "../gateway.ts";
import { lookUntil, SLOT_PATIENCE_MS } from "../patience.ts";
import { SECRETS } from "../policy.ts";
import type { Tenant } from "../record.ts";
import { ask, type Reply } from "./client.ts";

interface UpstreamView {
  readonly name: string;
  readonly slots?: { readonly in_use: number };
  readonly queues?: readonly { readonly length: number }[];
}

export const waitingAt = ({ queues = [] }: UpstreamView): number =>
  queues.reduce((sum, { length }) => sum + length, 0);

export const inUseAt = (upstream: UpstreamView): number =>
  (upstream.slots?.in_use ?? 0) + waitingAt(upstream);

/** Watches and steers the upstreams, and tops up credit, through the operator's routes. */
export class Operator {
  readonly #gateway: Gateway;

  constructor(gateway: Gateway) {
    this.#gateway = gateway;
  }

  /** Absent while its object cannot be reached. */
  async readUpstream(name: string): Promise<UpstreamView | undefined> {
    const { body } = await this.#ask<{ upstreams?: UpstreamView[] }>("GET", "");
    return body?.upstreams?.find((it) => it.name === name && it.queues);
  }

  async setPaused(name: string, paused: boolean): Promise<void> {
    const patch = (): Promise<Reply<unknown>> => this.#ask("PATCH", `/${name}`, { paused });
    const { status } = await lookUntil(patch, (it) => it.status === 200, SLOT_PATIENCE_MS);
    if (status !== 200) throw new Error(`The upstream ${name} cannot be steered: ${status}`);
  }

  async topUp({ name }: Tenant, credit: number, key: string): Promise<void> {
    const [json, headers] = [{ top_up: { credit } }, { "idempotency-key": key }];
    const patch = (): Promise<Reply<unknown>> =>
      ask(this.#gateway, SECRETS.ADMIN_TOKEN, "PATCH", `/admin/tenants/${name}`, json, headers);
    const { status } = await lookUntil(patch, (it) => it.status === 200, SLOT_PATIENCE_MS);
    if (status !== 200) throw new Error(`The credit of ${name} cannot be topped up: ${status}`);
  }

  #ask<Body>(method: string, path: string, json?: object): Promise<Reply<Body>> {
    return ask(this.#gateway, SECRETS.ADMIN_TOKEN, method, `/admin/upstreams${path}`, json);
  }
}
