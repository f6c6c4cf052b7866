import { DurableObject } from "cloudflare:workers";
import type { Shed } from "../src/capacity/terms.ts";
import type { JobCount } from "../src/jobs/job.ts";
import type { Refused } from "../src/limits/ledger.ts";
import { RATE_METERS, type Demand } from "../src/limits/limit.ts";
import { Settlement } from "../src/limits/settlement.ts";
import type { Facts, Who } from "../src/policy/facts.ts";
import { policyOf, type PolicyLoader } from "../src/policy/load.ts";
import { demandsOf, reservedBy, type Plan } from "../src/policy/plans.ts";
import { streamBudget } from "../src/streams/budget.ts";
import { jobCountsFor, splitSubmission } from "../src/tenant/job-counts.ts";
import { readLimitStates } from "../src/tenant/limit-states.ts";
import { OwnRouteLimit } from "../src/tenant/own-route-limit.ts";
import type { Env } from "../src/gate/env.ts";
import type { Granted, LimitState, TenantRpc } from "../src/tenant/rpc.ts";
import { ShedMemory } from "../src/upstream/shed-memory.ts";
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
  readonly #sheds = new ShedMemory();

  constructor(ctx: DurableObjectState, env: Env) {
    super(ctx, env);
    // An earlier instance in this isolate may have been aborted with its buffers still counted.
    if (ctx.id.name !== undefined) streamBudget.reset(ctx.id.name);
  }

  acquire(facts: Facts): Granted<Permit> | Refused | Shed {
    const shed =
      facts.lane === undefined
        ? undefined
        : this.#sheds.recall(facts.lane, Date.now(), facts.supersedes);
    if (shed) return shed;
    const demands = demandsOf(this.#plan(facts), facts);
    if (facts.isSubmission) {
      const { now, jobCounts } = splitSubmission(demands);
      const decision = this.#decide(facts, now, false);
      return decision.kind === "refused" ? decision : { ...decision, jobCounts };
    }
    this.#slow(demands, facts.refillFactor);
    return this.#decide(facts, demands, facts.lane !== undefined);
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

  enterOwnRoute(): Refused | undefined {
    return this.#ownRouteLimit.take(Date.now());
  }

  readLimits(who: Who): LimitState[] {
    return readLimitStates(this.#books.ledger, this.#plan(who), who, Date.now());
  }

  jobCounts(who: Who, keys: readonly string[]): JobCount[] {
    return jobCountsFor(this.#plan(who).limits, keys);
  }

  override async alarm(): Promise<void> {
    if (this.#books.sweep()) await this.#schema.deleteAll();
  }

  #decide(facts: Facts, demands: Demand[], needsPermit: boolean): Granted<Permit> | Refused {
    // Another object may yet refuse the request, which is then refunded whole.
    const refundable =
      facts.lane === undefined && !facts.isSubmission ? RESERVED_METERS : RATE_METERS;
    const terms = { lifetimeMs: facts.lifetimeMs, refundable };
    const decision = this.#books.ledger.decide(demands, terms, Date.now());
    if (decision.kind === "refused") return decision;
    const { kind, readings, delayMs, shadowed, holding, openCharges } = decision;
    const granted = { kind, readings, delayMs, shadowed };
    if (!holding && openCharges.length === 0 && !needsPermit) return granted;

    const permit = new Permit({
      tenant: facts.tenant,
      slots: holding,
      settlement: new Settlement(openCharges, reservedBy(facts)),
      onNews: ({ shed, refillFactor }) => {
        if (shed && facts.lane !== undefined) this.#sheds.remember(facts.lane, shed, Date.now());
        this.#slow(demands, refillFactor);
      },
    });
    return { ...granted, permit };
  }

  #slow(demands: readonly Demand[], refillFactor = 1): void {
    if (refillFactor < 1) this.#books.ledger.slow(demands, refillFactor, Date.now());
  }

  #plan({ plan }: Who): Plan {
    return policyOf(this.loadPolicy(this.env)).plan(plan);
  }
}
