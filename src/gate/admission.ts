import { modelNotPriced } from "../budget/quote.ts";
import type { Shed } from "../capacity/terms.ts";
import { Refusal } from "../http/refusal.ts";
import type { JobCount } from "../jobs/job.ts";
import type { Refused } from "../limits/ledger.ts";
import type { CountMeter } from "../limits/limit.ts";
import { RefusalCache } from "../limits/refusal-cache.ts";
import type { Amounts } from "../limits/settlement.ts";
import type { Facts } from "../policy/facts.ts";
import { demandsOf, type Plan } from "../policy/plans.ts";
import type { Env } from "./env.ts";
import type { Granted, PermitStub, TenantStub, UpstreamNews } from "../tenant/rpc.ts";
import type { Exchange } from "./exchange.ts";
import { limitRefusal, withoutLimiter } from "./limit-refusal.ts";

const refusalCache = new RefusalCache();

/** One request's dealings with its tenant's object. */
export class Admission {
  delayMs = 0;
  jobCounts: readonly JobCount[] = [];
  /** Gives the permit up before the request ends. */
  dispose: () => void = () => {};
  readonly #exchange: Exchange;
  readonly #env: Env;
  readonly #plan: Plan;
  readonly #facts: Facts;
  readonly #upstream: string;
  #permit: PermitStub | undefined;
  #isBypassed = false;

  constructor(exchange: Exchange, env: Env, plan: Plan, facts: Facts, upstream: string) {
    this.#upstream = upstream;
    this.#exchange = exchange;
    this.#env = env;
    this.#plan = plan;
    this.#facts = facts;
  }

  /** The one object call of an ordinary request, or none if a flood is being refused. */
  async acquire(): Promise<Refusal | Shed | undefined> {
    const { tenant, plan, calls } = this.#facts;
    if (calls.length === 0) return undefined;
    const sentAtMs = Date.now();
    const cached =
      refusalCache.knows(tenant) &&
      refusalCache.get(tenant, plan, demandsOf(this.#plan, this.#facts), sentAtMs);
    if (cached) return this.#refuse(cached);

    const answer = await this.#call((stub) => stub.acquire(this.#facts));
    if (answer === undefined || answer instanceof Refusal || answer.kind === "shed") return answer;
    if (answer.kind === "admitted") {
      this.dispose = this.#hold(answer);
      this.#permit = answer.permit;
      this.delayMs = answer.delayMs;
      this.jobCounts = answer.jobCounts ?? [];
      return undefined;
    }
    const times = { sentAtMs, arrivedAtMs: Date.now() };
    refusalCache.put(tenant, plan, demandsOf(this.#plan, this.#facts), answer, times);
    return this.#refuse(answer);
  }

  /** A permit that holds the stream's slots, or nothing if the object is being done without. */
  async streamPermit(): Promise<PermitStub | Refusal | undefined> {
    if (this.#isBypassed || (this.#permit && this.#facts.isStream)) return this.#permit;
    const answer = await this.#call((stub) => stub.acquireStream(this.#facts));
    if (answer === undefined || answer instanceof Refusal) return answer;
    if (answer.kind === "refused") return this.#refuse(answer);
    this.#hold(answer);
    return answer.permit;
  }

  release(meter: CountMeter): void {
    const isHeld = this.#exchange.readings.some((reading) => reading.meter === meter);
    if (this.#permit && isHeld) this.#exchange.inBackground(this.#permit.release(meter));
  }

  /** Makes no call where disposing of the permit does the same, unless a successor depends on it. */
  async settle(used: Amounts, news: UpstreamNews, hasSuccessor: boolean): Promise<void> {
    const isReserved = this.#facts.calls.some(({ reserve }) => reserve);
    const isRefunded = this.#facts.lane !== undefined && used.requests !== undefined;
    if (isReserved || isRefunded || hasSuccessor || news.refillFactor < 1) {
      await this.#permit?.settle(used, news);
    }
  }

  /** For a stream, which may settle too late for the news to matter. */
  tell(news: UpstreamNews): void {
    if (this.#permit) this.#exchange.inBackground(this.#permit.renew(news));
  }

  /** Whether only limits on this one user refused, so that nobody else is affected. */
  isUsersOwn({ details: { violated } }: Refusal): boolean {
    const isPerUser = (name: string): boolean =>
      this.#plan.limits.some((limit) => limit.name === name && limit.per.includes("user"));
    return this.#facts.user !== undefined && violated !== undefined && violated.every(isPerUser);
  }

  async #call<Answer>(
    ask: (stub: TenantStub) => Promise<Answer>,
  ): Promise<Answer | Refusal | undefined> {
    try {
      return await ask(this.#env.TENANT.getByName(this.#facts.tenant));
    } catch (error) {
      const refusal = withoutLimiter(this.#exchange, error);
      this.#isBypassed = refusal === undefined;
      return refusal;
    }
  }

  /** Keeps a grant until the request ends. Returns the way to let go sooner. */
  #hold({ permit, shadowed, readings }: Granted<PermitStub>): () => void {
    if (shadowed.length > 0) this.#exchange.note({ shadow: shadowed });
    this.#report({ readings });
    return this.#exchange.defer(() => {
      if (this.#permit === permit) this.#permit = undefined;
      permit?.[Symbol.dispose]();
    });
  }

  #refuse(refused: Refused): Refusal {
    this.#report(refused);
    const unpriced = this.#facts.calls.find(({ reserve }) => reserve?.spend === Infinity)?.model;
    const budgets = refused.violations.filter(({ meter }) => meter === "spend");
    if (unpriced === undefined || budgets.length === 0) return limitRefusal(refused);
    return modelNotPriced(
      this.#upstream,
      unpriced,
      budgets.map(({ name }) => name),
    );
  }

  #report({ readings }: Pick<Refused, "readings">): void {
    const others = this.#exchange.readings.filter(
      ({ name }) => !readings.some((it) => it.name === name),
    );
    this.#exchange.readings = [...others, ...readings];
  }
}
