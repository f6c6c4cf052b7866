import { DurableObject } from "cloudflare:workers";
import type { Refused } from "../src/limits/ledger.ts";
import type { Demand } from "../src/limits/limit.ts";
import { Settlement } from "../src/limits/settlement.ts";
import type { Facts, Who } from "../src/policy/facts.ts";
import type { PolicyLoader } from "../src/policy/load.ts";
import { demandsOf, reservedBy, type Plan } from "../src/policy/plans.ts";
import { streamBudget } from "../src/streams/budget.ts";
import { readLimitStates } from "../src/tenant/limit-states.ts";
import { OwnRouteLimit } from "../src/tenant/own-route-limit.ts";
import type { Env, Granted, TenantRpc } from "../src/tenant/rpc.ts";
import { CREATE_ACCOUNTS } from "./account-table.ts";
import { Books } from "./books.ts";
import { Permit } from "./permit.ts";
import { Schema } from "./schema.ts";

const MIGRATIONS = [CREATE_ACCOUNTS];
const RESERVED_METERS = ["tokens", "spend"] as const;

/** One tenant's limits and streams. No decision has an `await` in it, so none can interleave. */
export abstract class Tenant extends DurableObject<Env> implements TenantRpc {
  protected abstract readonly loadPolicy: PolicyLoader;
  readonly #schema = new Schema(this.ctx.storage, MIGRATIONS);
  readonly #books = new Books(this.ctx.storage, this.#schema);
  readonly #ownRouteLimit = new OwnRouteLimit();

  constructor(ctx: DurableObjectState, env: Env) {
    super(ctx, env);
    // An earlier instance in this isolate may have been aborted with its buffers still counted.
    if (ctx.id.name !== undefined) streamBudget.reset(ctx.id.name);
  }

  acquire(facts: Facts): Granted<Permit> | Refused {
    return this.#decide(facts, demandsOf(this.#plan(facts), facts), false);
  }

  acquireStream(facts: Facts): Granted<Permit> | Refused {
    // A request without calls is not counted, but a stream in answer to it is.
    const calls = facts.calls.length > 0 ? facts.calls : [{}];
    const demands = demandsOf(this.#plan(facts), { ...facts, calls, isStream: true });
    return this.#decide(
      facts,
      demands.filter(({ limit }) => limit.meter === "streams"),
      true,
    );
  }

  readLimits(who: Who): ReturnType<TenantRpc["readLimits"]> {
    const nowMs = Date.now();
    return (
      this.#ownRouteLimit.take(nowMs) ?? {
        kind: "limits",
        limits: readLimitStates(this.#books.ledger, this.#plan(who), who, nowMs),
      }
    );
  }

  override async alarm(): Promise<void> {
    if (this.#books.sweep()) await this.#schema.deleteAll();
  }

  #decide(facts: Facts, demands: Demand[], needsPermit: boolean): Granted<Permit> | Refused {
    const terms = { lifetimeMs: facts.lifetimeMs, refundable: RESERVED_METERS };
    const decision = this.#books.ledger.decide(demands, terms, Date.now());
    if (decision.kind === "refused") return decision;
    const { kind, readings, delayMs, shadowed, holding, openCharges } = decision;
    const permit =
      holding || openCharges.length > 0 || needsPermit
        ? new Permit(facts.tenant, holding, new Settlement(openCharges, reservedBy(facts)))
        : undefined;
    return { kind, readings, delayMs, shadowed, permit };
  }

  #plan({ plan }: Who): Plan {
    const parsed = this.loadPolicy(this.env);
    if ("errors" in parsed) throw new Error("The policy has errors");
    return parsed.policy.plan(plan);
  }
}
