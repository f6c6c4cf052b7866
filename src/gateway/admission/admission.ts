import type { Descriptor } from "../../core/limits/descriptor.ts";
import type { Refused } from "../../core/limits/limit-checker.ts";
import type { CountMeter } from "../../core/limits/limit.ts";
import type { Amounts } from "../../core/limits/settlement.ts";
import type { Shed } from "../../core/scheduler/types.ts";
import { Refusal } from "../../lib/http/refusal.ts";
import type { PlanCatalog } from "../../policy/plan-catalog.ts";
import type { Plan } from "../../policy/plans.ts";
import { askTenant } from "../../runtime/objects.ts";
import { noteDebug, notePlan, PlanChanged } from "../../runtime/tenant-cache.ts";
import type { JobCount } from "../../state/jobs/job.ts";
import type {
  ByPlans,
  Denied,
  Granted,
  PermitStub,
  PlansRef,
  TenantStub,
  UpstreamFeedback,
} from "../../state/tenant/rpc.ts";
import type { Exchange } from "../request/exchange.ts";
import { recordBudgets, recordOverflowed, recordShadowed } from "../telemetry/request.ts";
import { deniedRefusal, limiterUnavailable, refusalOf, withoutLimiter } from "./limit-refusal.ts";
import { recallRefusal, rememberRefusal } from "./refusal-memory.ts";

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
  readonly #descriptor: Descriptor;
  readonly #upstream: string;
  #permit: PermitStub | undefined;
  #violations: Refused["violations"] | [] = [];
  #isBypassed = false;
  #isStreaming = false;
  #admittedAtMs = 0;

  constructor(exchange: Exchange, plans: PlanCatalog, descriptor: Descriptor, upstream: string) {
    this.#upstream = upstream;
    this.#exchange = exchange;
    this.#plans = plans;
    this.#plan = plans.plan(descriptor.plan);
    this.#descriptor = descriptor;
  }

  /** The one object call of an ordinary request, or none if a flood is being refused. */
  async acquire(): Promise<Refusal | Shed | undefined> {
    const descriptor = this.#descriptor;
    const sentAtMs = Date.now();
    const cached = recallRefusal(this.#plan, descriptor, sentAtMs);
    this.#exchange.isKeyConfirmed ||= cached !== undefined;
    if (cached) return this.#refuse(cached);

    const answer = await this.#call((stub, plans) => stub.acquire(descriptor, plans));
    if (answer === undefined || answer instanceof Refusal) return answer;
    noteDebug(descriptor.tenant, answer.debugForMs, Date.now());
    recordBudgets(this.#exchange, descriptor.tenant, answer.budgets);
    recordOverflowed(this.#exchange, this.#plan, answer.overflowed);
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
        rememberRefusal(this.#plan, descriptor, answer, { sentAtMs, arrivedAtMs: Date.now() });
        return this.#refuse(answer);
      case "shed":
        return answer;
      case "denied":
        return deniedRefusal(answer);
      case "reassigned":
        notePlan(descriptor.tenant, answer.assignedPlan);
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
      const denial = await askTenant(
        exchange.env,
        this.#plans,
        this.#descriptor.tenant,
        (stub, plans) => this.#askIfDenied(stub, plans),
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
    if (this.#isBypassed || (this.#permit && this.#descriptor.isStream)) return this.#permit;
    const answer = await this.#call((stub, plans) => stub.acquireStream(this.#descriptor, plans));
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
  needsSettling(used: Amounts, feedback: UpstreamFeedback): boolean {
    const isReserved = this.#descriptor.calls.some(({ reserve }) => reserve);
    const isRefunded = this.#descriptor.lane !== undefined && used.requests !== undefined;
    return isReserved || isRefunded || feedback.refillFactor < 1;
  }

  async settle(used: Amounts, feedback?: UpstreamFeedback): Promise<void> {
    recordBudgets(
      this.#exchange,
      this.#descriptor.tenant,
      await this.#permit?.settle(used, feedback),
    );
  }

  /** For a stream, which may settle too late for the news to matter. */
  tell(feedback: UpstreamFeedback): void {
    if (this.#permit) this.#exchange.inBackground(this.#permit.renew(feedback));
  }

  /** Whether only limits on this one user refused, so that nobody else is affected. */
  isUsersOwn({ details: { violated } }: Refusal): boolean {
    const perUser = [...this.#violations, ...this.jobCounts].filter(({ isPerUser }) => isPerUser);
    // An own limit may share its name with the plan's, so each name must be matched as often as it came.
    const isPerUser = (name: string): boolean =>
      perUser.filter((it) => it.name === name).length >=
      (violated?.filter((it) => it === name).length ?? 0);
    return (
      this.#descriptor.user !== undefined && violated !== undefined && violated.every(isPerUser)
    );
  }

  async #askIfDenied(stub: TenantStub, plans: PlansRef): Promise<ByPlans<Denied | undefined>> {
    const answer = await stub.acquire({ ...this.#descriptor, calls: [], lane: undefined }, plans);
    return answer && (answer.kind === "denied" ? answer : undefined);
  }

  async #call<Answer>(
    ask: (stub: TenantStub, plans: PlansRef) => Promise<ByPlans<Answer>>,
  ): Promise<Answer | Refusal | undefined> {
    try {
      return await askTenant(this.#exchange.env, this.#plans, this.#descriptor.tenant, ask);
    } catch (error) {
      // Only the object can confirm a key.
      if (this.#descriptor.keyHash !== undefined) return limiterUnavailable(error);
      const refusal = withoutLimiter(this.#exchange, error);
      this.#isBypassed = refusal === undefined;
      return refusal;
    }
  }

  /** Keeps a grant until the request ends. Returns the way to let go sooner. */
  #hold(grant: Granted<PermitStub> & Partial<Disposable>): () => void {
    const { permit, shadowed, readings } = grant;
    recordShadowed(this.#exchange, this.#plan, shadowed);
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
    return refusalOf(refused, this.#descriptor.calls, this.#upstream);
  }

  #report({ readings }: Pick<Refused, "readings">): void {
    const others = this.#exchange.readings.filter(
      ({ name }) => !readings.some((it) => it.name === name),
    );
    this.#exchange.readings = [...others, ...readings];
  }
}
