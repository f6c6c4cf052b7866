import { DurableObject } from "cloudflare:workers";
import type { Env } from "../src/gate/env.ts";
import type {
  ListedTenant,
  MonitorRpc,
  TenantNote,
  TenantQuery,
  TenantTraffic,
} from "../src/telemetry/monitor-rpc.ts";
import { CREATE_TENANTS, TenantList } from "../src/telemetry/tenant-list.ts";
import { Schema } from "./schema.ts";

const MIGRATIONS = [CREATE_TENANTS];

/** The gateway's one view across tenants. Isolates report to it, and no proxied request waits for it. */
export class Monitor extends DurableObject<Env> implements MonitorRpc {
  readonly #tenants = new TenantList(new Schema(this.ctx.storage, MIGRATIONS));

  report(tenants: readonly TenantTraffic[]): void {
    this.#tenants.report(tenants, Date.now());
  }

  noteTenant(note: TenantNote): void {
    this.#tenants.note(note, Date.now());
  }

  removeTenant(tenant: string): void {
    this.#tenants.remove(tenant);
  }

  listTenants(query: TenantQuery): ListedTenant[] {
    return this.#tenants.list(query, Date.now());
  }
}
