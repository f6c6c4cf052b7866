import type { EdgeLease } from "../../core/limits/edge-lease.ts";
import type { LeaseAsk, LeaseEnd } from "../../core/limits/lease.ts";
import { Leaseholder } from "../../core/limits/leaseholder.ts";
import type { MessageDecision } from "../../core/limits/message-decision.ts";
import type { MessageLimiter } from "../../core/streams/message-queue.ts";
import type { BudgetUse } from "../../state/tenant/budget-use.ts";
import { closeReasonOf, type PermitStub } from "../../state/tenant/rpc.ts";
import type { CloseReason } from "../../state/tenant/open-streams.ts";
import { recordBudgets, recordOverflowed, recordShadowed } from "../telemetry/request.ts";
import type { Admission } from "./admission.ts";
import type { Grant } from "./limiter.ts";

/** How the tenant's object ends a socket. */
export interface SocketEndings {
  close(reason: CloseReason): void;
  /** The object has failed or restarted, and no longer knows the socket. */
  lose(error: unknown): void;
}

/**
 * One WebSocket's link to its tenant's object, which lists it, closes it and decides on its messages.
 * Every call goes to the permit that the socket's admission holds, and so is no subrequest.
 * A busy socket leases, as a busy tenant's requests do.
 */
export class SocketLimiter implements MessageLimiter {
  isLimited: boolean;
  readonly #admission: Admission;
  readonly #endings: SocketEndings;
  #permit: PermitStub | undefined;
  #holder: Leaseholder | undefined;
  /** The latest lease, until it is returned. */
  #lease: EdgeLease | undefined;
  #isRefused = false;
  /** Reported with each renewal, since a report is a subrequest. */
  #budgets: readonly BudgetUse[] | undefined;

  constructor(admission: Admission, grant: Grant, endings: SocketEndings) {
    this.#admission = admission;
    this.#endings = endings;
    this.isLimited = grant.limitsMessages ?? false;
    this.#watch(grant.relay);
    if (admission.priced.operation.caller) admission.scope.keepRenewing(() => this.#renew());
  }

  admitLeased(): boolean {
    const holder = (this.#holder ??= new Leaseholder(() => crypto.randomUUID()));
    const nowMs = Date.now();
    const isAdmitted = holder.admit(nowMs) !== undefined;
    this.#return(holder.dueEnd(nowMs));
    // A limit that has no room for this socket's next message has none to lease.
    const ask = this.#isRefused ? undefined : holder.dueAsk(nowMs);
    if (ask) this.#admission.scope.waitUntil(this.#renewLease(holder, ask));
    return isAdmitted;
  }

  async admit(count: number): Promise<MessageDecision | undefined> {
    const { scope, priced } = this.#admission;
    const answer = await this.#permit?.admitMessages(count).catch((error: unknown) => {
      this.#endings.lose(error);
    });
    if (answer?.kind === "denied") this.#endings.close(closeReasonOf(answer));
    if (answer?.kind !== "decided") return undefined;
    // `admitLeased` has counted the first.
    for (let more = 1; more < answer.admitted; more++) this.#holder?.count(Date.now());
    this.#isRefused = answer.refused !== undefined;
    this.#budgets = answer.budgets ?? this.#budgets;
    if (priced.plan) {
      recordShadowed(scope, priced.plan, answer.shadowed);
      recordOverflowed(scope, priced.plan, answer.overflowed);
    }
    return answer;
  }

  /** Gives back what is leased. Call it before the socket's scope ends, and takes the permit along. */
  close(): void {
    this.#return(this.#lease && this.#holder?.end(this.#lease));
    this.#reportBudgets();
  }

  #watch(permit: PermitStub | undefined): void {
    this.#permit = permit;
    if (!permit) return;
    const watcher = {
      isLimited: this.isLimited,
      setLimited: (isLimited: boolean) => void (this.isLimited = isLimited),
    };
    const watching = permit.watchSocket((reason) => this.#endings.close(reason), watcher);
    this.#admission.scope.waitUntil(watching);
  }

  #renew(): void {
    this.#reportBudgets();
    // A restarted object no longer knows the socket, and could not end it for a revoked key.
    if (this.#permit) this.#permit.renew().catch((error: unknown) => this.#endings.lose(error));
    else this.#admission.scope.waitUntil(this.#rejoin());
  }

  /** Puts a socket that `on_error` admitted under its limits, once the object answers again. */
  async #rejoin(): Promise<void> {
    const answer = await this.#admission.resumeStream();
    if (answer.kind === "denied") this.#endings.close(closeReasonOf(answer));
    if (answer.kind !== "granted") return;
    if (this.#permit) void answer.settle({}, { refillFactor: 1 }, false);
    else this.#watch(answer.relay);
  }

  /** Makes one ask, and returns the lease at the end of its term unless a later message has renewed it. */
  async #renewLease(holder: Leaseholder, ask: LeaseAsk): Promise<void> {
    const lease = (this.#lease = holder.leaseOf(ask));
    if (!lease) return;
    const answer = await this.#permit?.leaseMessages(ask).catch(() => undefined);
    this.#budgets = answer?.budgets ?? this.#budgets;
    const end = holder.receive(lease, answer, Date.now());
    if (end) return this.#return(end);
    this.#admission.scope.timers.after(lease.expiresAtMs - Date.now(), () =>
      this.#return(holder.leaseOf(ask) && holder.end(lease)),
    );
  }

  #return(end: LeaseEnd | undefined): void {
    if (!end || !this.#permit) return;
    if (end.id === this.#lease?.id) this.#lease = undefined;
    this.#admission.scope.waitUntil(this.#permit.endLease(end));
  }

  #reportBudgets(): void {
    const { gateway, scope, priced } = this.#admission;
    const { caller } = priced.operation;
    if (caller) recordBudgets(gateway.telemetry, scope, caller.tenant, this.#budgets);
    this.#budgets = undefined;
  }
}
