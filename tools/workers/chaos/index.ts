// The shipped Worker, with the platform's faults at the end of a header.
// Local workerd runs the first Worker and its objects in one isolate, so they share this module.
import gateway, * as shipped from "../../../src/index.ts";
import type { Env } from "../../../src/runtime/env.ts";
import type { TenantRpc } from "../../../src/state/tenant/rpc.ts";
import {
  ORDER_HEADER,
  type Asked,
  type Binding,
  type Order,
  type StorageFault,
} from "../../chaos/orders.ts";
import { watchTimers } from "./timers.ts";

/** Not all of them, so that a failure also falls between the writes of one change. */
const FAILING_SHARE = 0.4;
const WRITE = /^\s*(?:INSERT|UPDATE|DELETE|CREATE)/;

type ObjectClass = new (ctx: DurableObjectState, env: Env) => object;
type Exec = SqlStorage["exec"];
type Namespaces = Record<Binding, DurableObjectNamespace>;

const countTimerSigns = watchTimers();
const latestIds = new Map<Binding, string>();
const askedOfHot = new Map<string, Asked>();
let failing: { id: string; fault: StorageFault } | undefined;

function failWrites(ctx: DurableObjectState): void {
  const exec = Reflect.get(ctx.storage.sql, "exec");
  const id = ctx.id.toString();
  // The runtime never collects a circle through its own objects, which a soak would take for a leak.
  ctx.storage.sql.exec = failingExec(exec, id, new WeakRef(ctx));
}

function failingExec(exec: Exec, id: string, ctx: WeakRef<DurableObjectState>): Exec {
  return function (this: SqlStorage, query, ...values: unknown[]) {
    if (failing?.id === id && WRITE.test(query) && Math.random() < FAILING_SHARE) {
      if (failing.fault === "lost writes") ctx.deref()?.abort("chaos: a write was not confirmed");
      throw new Error("chaos: database or disk is full: SQLITE_FULL");
    }
    return exec.call(this, query, ...values) as SqlStorageCursor<never>;
  };
}

function breakable(binding: Binding, Shipped: ObjectClass): ObjectClass {
  return class extends Shipped {
    readonly #ctx: DurableObjectState;

    constructor(ctx: DurableObjectState, env: Env) {
      failWrites(ctx);
      super(ctx, env);
      this.#ctx = ctx;
      latestIds.set(binding, ctx.id.toString());
    }

    abort(): void {
      this.#ctx.abort("chaos: aborted");
    }
  };
}

function listingAsks(Shipped: ObjectClass): ObjectClass {
  return class extends (Shipped as new (ctx: DurableObjectState, env: Env) => TenantRpc) {
    override acquire(...ask: Parameters<TenantRpc["acquire"]>): ReturnType<TenantRpc["acquire"]> {
      const [{ tenant, plan, requestId }] = ask;
      if (plan.startsWith("hot-")) askedOf(tenant).requestIds.push(requestId);
      return super.acquire(...ask);
    }
  };
}

function askedOf(tenant: string): Asked {
  const asked = askedOfHot.get(tenant) ?? { sinceMs: Date.now(), requestIds: [] };
  askedOfHot.set(tenant, asked);
  return asked;
}

export const TenantObject = breakable("TENANT", listingAsks(shipped.TenantObject));
export const UpstreamObject = breakable("UPSTREAM", shipped.UpstreamObject);
export const JobsObject = breakable("JOBS", shipped.JobsObject);
export const RunnerObject = breakable("RUNNER", shipped.RunnerObject);
export const MonitorObject = breakable("MONITOR", shipped.MonitorObject);

/** A fault answers whether it found its object. */
async function obey(order: Order, namespaces: Namespaces): Promise<number | boolean | Asked> {
  if (order.kind === "count timers") return countTimerSigns();
  if (order.kind === "list asked") {
    const asked = askedOf(order.tenant);
    askedOfHot.delete(order.tenant);
    return asked;
  }
  if (order.kind === "mend storage") failing = undefined;
  if (!("target" in order)) return true;

  const { binding, name } = order.target;
  const namespace = namespaces[binding];
  const id = name === undefined ? latestIds.get(binding) : namespace.idFromName(name).toString();
  if (id === undefined) return false;
  if (order.kind === "abort") {
    const stub = namespace.get(namespace.idFromString(id)) as unknown as { abort(): Promise<void> };
    await stub.abort().catch(() => {});
  } else {
    failing = { id, fault: order.kind };
  }
  return true;
}

export default {
  fetch(request, env, ctx) {
    const order = request.headers.get(ORDER_HEADER);
    if (order === null) return gateway.fetch(request, env, ctx);
    const obeyed = obey(JSON.parse(order) as Order, env as unknown as Namespaces);
    return obeyed.then((answer) => Response.json(answer));
  },
} satisfies ExportedHandler<Env>;
