import { modelNotPriced } from "../budget/quote.ts";
import { Refusal } from "../http/refusal.ts";
import type { Refused } from "../limits/ledger.ts";
import type { CountMeter } from "../limits/limit.ts";
import { RefusalCache } from "../limits/refusal-cache.ts";
import type { Amounts } from "../limits/settlement.ts";
import type { Facts } from "../policy/facts.ts";
import { demandsOf, type Plan } from "../policy/plans.ts";
import type { Env, Granted, PermitStub } from "../tenant/rpc.ts";
import type { Exchange } from "./exchange.ts";
import { limiterUnavailable, limitRefusal } from "./limit-refusal.ts";

const refusalCache = new RefusalCache();

/** One request's dealings with its tenant's object. */
export class Admission {
  delayMs = 0;
  readonly #exchange: Exchange;
  readonly #env: Env;
  readonly #plan: Plan;
  readonly #facts: Facts;
  #permit: PermitStub | undefined;
  #isBypassed = false;

  constructor(exchange: Exchange, env: Env, plan: Plan, facts: Facts) {
    this.#exchange = exchange;
    this.#env = env;
    this.#plan = plan;
    this.#facts = facts;
  }

  /** The one object call of an ordinary request, or none if a flood is being refused. */
  async acquire(): Promise<Refusal | undefined> {
    const { tenant, plan, calls } = this.#facts;
    if (calls.length === 0) return undefined;
    const sentAtMs = Date.now();
    const cached =
      refusalCache.knows(tenant) &&
      refusalCache.get(tenant, plan, demandsOf(this.#plan, this.#facts), sentAtMs);
    if (cached) return this.#refuse(cached);

    const answer = await this.#call("acquire");
    if (answer === undefined || answer instanceof Refusal) return answer;
    if (answer.kind === "admitted") {
      this.#permit = answer.permit;
      this.delayMs = answer.delayMs;
      return undefined;
    }
    const times = { sentAtMs, arrivedAtMs: Date.now() };
    refusalCache.put(tenant, plan, demandsOf(this.#plan, this.#facts), answer, times);
    return this.#refuse(answer);
  }

  /** A permit that holds the stream's slots, or nothing if the object is being done without. */
  async streamPermit(): Promise<PermitStub | Refusal | undefined> {
    if (this.#isBypassed || (this.#permit && this.#facts.isStream)) return this.#permit;
    const answer = await this.#call("acquireStream");
    if (answer === undefined || answer instanceof Refusal) return answer;
    return answer.kind === "admitted" ? answer.permit : this.#refuse(answer);
  }

  release(meter: CountMeter): void {
    const isHeld = this.#exchange.readings.some((reading) => reading.meter === meter);
    if (this.#permit && isHeld) this.#exchange.inBackground(this.#permit.release(meter));
  }

  settle(used: Amounts): void {
    const isReserved = this.#facts.calls.some(({ reserve }) => reserve);
    if (this.#permit && isReserved) this.#exchange.inBackground(this.#permit.settle(used));
  }

  /** Whether only limits on this one user refused, so that nobody else is affected. */
  isUsersOwn({ details: { violated } }: Refusal): boolean {
    const isPerUser = (name: string): boolean =>
      this.#plan.limits.some((limit) => limit.name === name && limit.per.includes("user"));
    return this.#facts.user !== undefined && violated !== undefined && violated.every(isPerUser);
  }

  async #call(
    method: "acquire" | "acquireStream",
  ): Promise<Granted<PermitStub> | Refused | Refusal | undefined> {
    const exchange = this.#exchange;
    try {
      const answer = await this.#env.TENANT.getByName(this.#facts.tenant)[method](this.#facts);
      if (answer.kind === "refused") return answer;
      const { permit, shadowed } = answer;
      if (permit) exchange.defer(() => permit[Symbol.dispose]());
      if (shadowed.length > 0) exchange.note({ shadow: shadowed });
      this.#report(answer);
      return answer;
    } catch (error) {
      const refusal = limiterUnavailable(error);
      // Admitting past an overloaded object would let a flood open the gate.
      if (refusal.code === "overloaded" || !exchange.route?.admitsOnError) return refusal;
      exchange.note({ unlimited: true, cause: refusal.details.cause });
      this.#isBypassed = true;
      return undefined;
    }
  }

  #refuse(refused: Refused): Refusal {
    this.#report(refused);
    const unpriced = this.#facts.calls.find(({ reserve }) => reserve?.spend === Infinity)?.model;
    const budgets = refused.violations.filter(({ meter }) => meter === "spend");
    if (unpriced === undefined || budgets.length === 0) return limitRefusal(refused);
    const upstream = this.#exchange.route?.upstream.name ?? "";
    return modelNotPriced(
      upstream,
      unpriced,
      budgets.map(({ name }) => name),
    );
  }

  #report({ readings }: Pick<Refused, "readings">): void {
    this.#exchange.readings = [...this.#exchange.readings, ...readings];
  }
}
