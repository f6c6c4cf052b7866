import type { Shed } from "../capacity/terms.ts";
import { Refusal } from "../http/refusal.ts";
import type { JobCount } from "../jobs/job.ts";
import type { Refused } from "../limits/ledger.ts";
import type { CountMeter } from "../limits/limit.ts";
import type { Amounts } from "../limits/settlement.ts";
import type { Facts } from "../policy/facts.ts";
import type { PlanCatalog } from "../policy/plan-catalog.ts";
import type { Plan } from "../policy/plans.ts";
import type {
  ByPlans,
  Denied,
  Granted,
  PermitStub,
  PlansRef,
  TenantStub,
  UpstreamNews,
} from "../tenant/rpc.ts";
import type { Exchange } from "./exchange.ts";
import { deniedRefusal, limiterUnavailable, refusalOf, withoutLimiter } from "./limit-refusal.ts";
import { askTenant } from "./object-calls.ts";
import { recallRefusal, rememberRefusal } from "./refusal-memory.ts";
import { noteDebug, notePlan, PlanChanged } from "./tenant-memory.ts";
import { watchBudgets, watchOverflowed, watchShadowed } from "./watch/request.ts";

/** An admission that is older than this is confirmed before its request is sent. */
const FRESH_MS = 1000;

/** One request's dealings with its tenant's object. */
export class Admission {
  delayMs = 0;
  isExempt = false;
  jobCounts: readonly JobCount[] = [];
  /** Gives the permit up before the request ends. */
  dispose: () => void = () => {};
  readonly #exchange: Exchange;
  readonly #plans: PlanCatalog;
  readonly #plan: Plan;
  readonly #facts: Facts;
  readonly #upstream: string;
  #permit: PermitStub | undefined;
  #violations: Refused["violations"] | [] = [];
  #isBypassed = false;
  #isStreaming = false;
  #admittedAtMs = 0;

  constructor(exchange: Exchange, plans: PlanCatalog, facts: Facts, upstream: string) {
    this.#upstream = upstream;
    this.#exchange = exchange;
    this.#plans = plans;
    this.#plan = plans.plan(facts.plan);
    this.#facts = facts;
  }

  /** The one object call of an ordinary request, or none if a flood is being refused. */
  async acquire(): Promise<Refusal | Shed | undefined> {
    const facts = this.#facts;
    const sentAtMs = Date.now();
    const cached = recallRefusal(this.#plan, facts, sentAtMs);
    this.#exchange.isKeyConfirmed ||= cached !== undefined;
    if (cached) return this.#refuse(cached);

    const answer = await this.#call((stub, plans) => stub.acquire(facts, plans));
    if (answer === undefined || answer instanceof Refusal) return answer;
    noteDebug(facts.tenant, answer.debugForMs, Date.now());
    watchBudgets(this.#exchange, facts.tenant, answer.budgets);
    watchOverflowed(this.#exchange, this.#plan, answer.overflowed);
    this.#exchange.isKeyConfirmed = answer.kind !== "denied" || answer.code === "suspended";
    switch (answer.kind) {
      case "admitted":
        this.dispose = this.#hold(answer);
        this.#permit = answer.permit;
        this.#admittedAtMs = Date.now();
        this.isExempt = answer.isExempt ?? false;
        this.delayMs = answer.delayMs;
        this.jobCounts = answer.jobCounts ?? [];
        return undefined;
      case "refused":
        rememberRefusal(this.#plan, facts, answer, { sentAtMs, arrivedAtMs: Date.now() });
        return this.#refuse(answer);
      case "shed":
        return answer;
      case "denied":
        return deniedRefusal(answer);
      case "reassigned":
        notePlan(facts.tenant, answer.assignedPlan);
        if (this.#exchange.attempts === 0) throw new PlanChanged();
        return limiterUnavailable("The tenant's plan changed during the request");
    }
  }

  /** Asks again whether the caller is welcome, as its key may have been revoked while the request waited. */
  async confirm(hasWaited: boolean): Promise<Refusal | undefined> {
    const isFresh = !hasWaited && Date.now() - this.#admittedAtMs < FRESH_MS;
    if (isFresh || this.#isBypassed) return undefined;
    const answer = await this.#call((stub, plans) => this.#askIfDenied(stub, plans));
    return answer instanceof Refusal ? answer : answer && deniedRefusal(answer);
  }

  /** Ends a long request once its caller is no longer welcome. The object ends a stream by itself. */
  watchForDenial(): void {
    const exchange = this.#exchange;
    const check = async (): Promise<void> => {
      const denial = await askTenant(exchange.env, this.#plans, this.#facts.tenant, (stub, plans) =>
        this.#askIfDenied(stub, plans),
      );
      if (denial) exchange.interrupt(denial.code === "suspended" ? "suspended" : "revoked");
    };
    exchange.keepRenewing(() => {
      if (!this.#isStreaming) exchange.inBackground(check());
    });
  }

  /** A permit that holds the stream's slots, or nothing if the object is being done without. */
  async streamPermit(): Promise<PermitStub | Refusal | undefined> {
    this.#isStreaming = true;
    if (this.#isBypassed || (this.#permit && this.#facts.isStream)) return this.#permit;
    const answer = await this.#call((stub, plans) => stub.acquireStream(this.#facts, plans));
    if (answer === undefined || answer instanceof Refusal) return answer;
    if (answer.kind === "refused") return this.#refuse(answer);
    if (answer.kind === "denied") return deniedRefusal(answer);
    this.#hold(answer);
    return answer.permit;
  }

  release(meter: CountMeter): void {
    const isHeld = this.#exchange.readings.some((reading) => reading.meter === meter);
    if (this.#permit && isHeld) this.#exchange.inBackground(this.#permit.release(meter));
  }

  /** Whether settling would do more than disposing of the permit does. */
  needsSettling(used: Amounts, news: UpstreamNews): boolean {
    const isReserved = this.#facts.calls.some(({ reserve }) => reserve);
    const isRefunded = this.#facts.lane !== undefined && used.requests !== undefined;
    return isReserved || isRefunded || news.refillFactor < 1;
  }

  async settle(used: Amounts, news?: UpstreamNews): Promise<void> {
    watchBudgets(this.#exchange, this.#facts.tenant, await this.#permit?.settle(used, news));
  }

  /** For a stream, which may settle too late for the news to matter. */
  tell(news: UpstreamNews): void {
    if (this.#permit) this.#exchange.inBackground(this.#permit.renew(news));
  }

  /** Whether only limits on this one user refused, so that nobody else is affected. */
  isUsersOwn({ details: { violated } }: Refusal): boolean {
    const perUser = [...this.#violations, ...this.jobCounts].filter(({ isPerUser }) => isPerUser);
    // An own limit may share its name with the plan's, so each name must be matched as often as it came.
    const isPerUser = (name: string): boolean =>
      perUser.filter((it) => it.name === name).length >=
      (violated?.filter((it) => it === name).length ?? 0);
    return this.#facts.user !== undefined && violated !== undefined && violated.every(isPerUser);
  }

  async #askIfDenied(stub: TenantStub, plans: PlansRef): Promise<ByPlans<Denied | undefined>> {
    const answer = await stub.acquire({ ...this.#facts, calls: [], lane: undefined }, plans);
    return answer && (answer.kind === "denied" ? answer : undefined);
  }

  async #call<Answer>(
    ask: (stub: TenantStub, plans: PlansRef) => Promise<ByPlans<Answer>>,
  ): Promise<Answer | Refusal | undefined> {
    try {
      return await askTenant(this.#exchange.env, this.#plans, this.#facts.tenant, ask);
    } catch (error) {
      // Only the object can confirm a key.
      if (this.#facts.keyHash !== undefined) return limiterUnavailable(error);
      const refusal = withoutLimiter(this.#exchange, error);
      this.#isBypassed = refusal === undefined;
      return refusal;
    }
  }

  /** Keeps a grant until the request ends. Returns the way to let go sooner. */
  #hold(grant: Granted<PermitStub> & Partial<Disposable>): () => void {
    const { permit, shadowed, readings } = grant;
    watchShadowed(this.#exchange, this.#plan, shadowed);
    this.#report({ readings });
    return this.#exchange.defer(() => {
      if (this.#permit === permit) this.#permit = undefined;
      // That of the whole answer also ends the call, which would otherwise wait for the collector.
      grant[Symbol.dispose]?.();
    });
  }

  #refuse(refused: Refused): Refusal {
    this.#report(refused);
    this.#violations = refused.violations;
    return refusalOf(refused, this.#facts.calls, this.#upstream);
  }

  #report({ readings }: Pick<Refused, "readings">): void {
    const others = this.#exchange.readings.filter(
      ({ name }) => !readings.some((it) => it.name === name),
    );
    this.#exchange.readings = [...others, ...readings];
  }
}
