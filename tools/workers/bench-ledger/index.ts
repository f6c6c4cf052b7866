// The deployed Worker, in which a tenant whose id is a number has had that many charges this month.
import { TenantState } from "../../../durable-objects/tenant-state.ts";
import worker, { TenantObject as Tenant } from "../../../src/index.ts";
import type { Env } from "../../../src/runtime/env.ts";
import { periodStartMs } from "../../../src/state/usage/intervals.ts";
import { countRows, takeRows } from "../row-counter.ts";

export { JobsObject, MonitorObject, RunnerObject, UpstreamObject } from "../../../src/index.ts";

const USERS = 70;
const MODELS = 3;

function fill(ctx: DurableObjectState, env: Env): void {
  const { ledger } = new TenantState(ctx, env);
  const tenant = ctx.id.name ?? "";
  const fromMs = periodStartMs("month", Date.now());
  const stepMs = (Date.now() - fromMs) / Number(tenant);
  for (let at = 0; at < Number(tenant); at++) {
    const id = crypto.randomUUID();
    const names = { route: "chat", user: `user-${at % USERS}`, model: `model-${at % MODELS}` };
    const cost = { tokens: 300, spend: 1_234_567, basis: "reported" } as const;
    ledger.record(
      { id, tenant, requestId: id, ...names, ...cost },
      fromMs + Math.floor(at * stepMs),
    );
  }
}

// The exported type is that of the abstract base, which cannot be extended as it is.
const Concrete: new (ctx: DurableObjectState, env: Env) => object = Tenant;

export class TenantObject extends Concrete {
  constructor(ctx: DurableObjectState, env: Env) {
    if (ctx.storage.kv.get("schema_version") === undefined) fill(ctx, env);
    countRows(ctx);
    super(ctx, env);
  }
}

export default {
  fetch: (request: Request, env: object, ctx: ExecutionContext) =>
    request.url.endsWith("/rows") ? takeRows() : worker.fetch(request, env, ctx),
};
