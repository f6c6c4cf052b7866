import type { Descriptor, Subject } from "../../core/limits/descriptor.ts";
import type { LeaseAsk } from "../../core/limits/lease.ts";
import type { Refused } from "../../core/limits/limit-checker.ts";
import { isRateCost, type LimitCost, type Violation } from "../../core/limits/limit.ts";
import { MESSAGES_PER_DECISION_MAX, type Holdup } from "../../core/limits/message-decision.ts";
import { limitCostsOf } from "../../policy/limit-costs.ts";
import type { PlanCatalog } from "../../policy/plan-catalog.ts";
import type { Platform } from "../storage/platform.ts";
import type { BudgetUse } from "./budget-use.ts";
import type { Blocked } from "./parked-calls.ts";
import type { Denied, Leased, MessagesDecided, Parkable } from "./rpc.ts";
import type { TenantStores } from "./stores.ts";

/** The longest that a refused socket waits for more than one message's room, to save calls. */
const GATHER_MS_MAX = 100;
/** Sockets that wait come back at random within this much each. That shares the room, and bounds their calls. */
const SPREAD_MS_PER_SOCKET = 5;
const SPREAD_MS_MAX = 10_000;

/** What a socket's messages need of its tenant. */
export interface MessageHost {
  readonly stores: TenantStores;
  readonly platform: Platform;
  /** The tenant's sockets whose last message was refused. */
  readonly waitingSockets: Set<SocketMessages>;
  denialOf(subject: Subject): Denied | undefined;
  leaseTermMs(subject: Subject, nowMs: number): number;
  readBudgets(
    descriptor: Descriptor,
    costs: readonly LimitCost[],
    violations?: readonly Violation[],
  ): BudgetUse[] | undefined;
}

/** The leaky bucket that has delayed a message. Of several, it is the slowest. */
function pacerOf(costs: readonly LimitCost[]): string {
  const paces = costs
    .filter(isRateCost)
    .map(({ limit }) => limit)
    .filter(({ shadow, rate }) => !shadow && rate.algorithm === "leaky-bucket")
    .map(({ name, rate }) => ({ name, intervalMs: rate.period.ms / rate.amount }));
  return paces.sort((a, b) => b.intervalMs - a.intervalMs)[0]?.name ?? "";
}

/** Decides on what one WebSocket's client sends, by the tenant's limits as they are at each call. */
export class SocketMessages {
  readonly #plans: PlanCatalog;
  readonly #descriptor: Descriptor;
  readonly #host: MessageHost;

  constructor(plans: PlanCatalog, socket: Descriptor, host: MessageHost) {
    this.#plans = plans;
    this.#descriptor = { ...socket, messages: 1 };
    this.#host = host;
  }

  get isLimited(): boolean {
    return this.#costs().length > 0;
  }

  /** Charges as many of the next `count` messages as fit. If none does while leases are out, it waits for those. */
  admit(count: number): Parkable<MessagesDecided | Denied> {
    const { stores, platform } = this.#host;
    stores.leases.expire(platform.now());
    return stores.leases.parked.run<MessagesDecided | Denied>(
      (mayWait) => this.#host.denialOf(this.#descriptor) ?? this.#decide(count, mayWait),
    );
  }

  /** Opens or renews the socket's lease, of which one use is one message. */
  lease(ask: LeaseAsk): Leased {
    const { leases } = this.#host.stores;
    const nowMs = this.#host.platform.now();
    leases.expire(nowMs);
    const costs = this.#costs();
    const isWelcome = costs.length > 0 && !this.#host.denialOf(this.#descriptor);
    const termMs = this.#host.leaseTermMs(this.#descriptor, nowMs);
    const answer = leases.renew(ask, isWelcome ? costs : undefined, termMs);
    return { ...answer, budgets: this.#host.readBudgets(this.#descriptor, costs) };
  }

  dispose(): void {
    this.#host.waitingSockets.delete(this);
  }

  #costs(): LimitCost[] {
    const { stores, platform } = this.#host;
    const plan = stores.settingsStore.planOf(this.#plans, this.#descriptor, platform.now());
    return limitCostsOf(plan, this.#descriptor);
  }

  #decide(count: number, mayWait: boolean): MessagesDecided | Blocked {
    const { leases, limitChecker } = this.#host.stores;
    const nowMs = this.#host.platform.now();
    const costs = this.#costs();
    const shadowed = new Set<string>();
    let admitted = 0;
    let paced: Holdup | undefined;
    let refused: Refused | undefined;
    let overflowed: readonly string[] | undefined;
    while (admitted < Math.min(count, MESSAGES_PER_DECISION_MAX) && !paced) {
      const decision = limitChecker.decide(costs, { lifetimeMs: 0 }, nowMs);
      overflowed ??= decision.overflowed;
      if (decision.kind === "refused") {
        const keys = mayWait ? leases.awaitedBy(decision, costs, nowMs) : [];
        if (keys.length === 0) refused = leases.noteRefusal(decision, costs, nowMs);
        else if (admitted === 0) return { kind: "blocked", keys };
        break;
      }
      admitted++;
      for (const name of decision.shadowed) shadowed.add(name);
      if (decision.delayMs > 0) paced = { limit: pacerOf(costs), waitMs: decision.delayMs };
    }
    this.#host.waitingSockets.delete(this);
    return {
      kind: "decided",
      admitted,
      paced,
      refused: refused && this.#holdupOf(refused),
      shadowed: [...shadowed],
      overflowed,
      budgets: this.#host.readBudgets(this.#descriptor, costs, refused?.violations),
    };
  }

  #holdupOf({ violations: [{ name, waitMs }], readings }: Refused): Holdup {
    const { waitingSockets, platform } = this.#host;
    // A bucket that was left to fill up would lose its refill.
    const fullMs = readings.find((it) => it.name === name)?.fullMs ?? 0;
    const gatheredMs = Math.max(waitMs, Math.min(fullMs / 2, GATHER_MS_MAX));
    const spreadMs = Math.min(waitingSockets.size * SPREAD_MS_PER_SOCKET, SPREAD_MS_MAX);
    waitingSockets.add(this);
    return { limit: name, waitMs, retryMs: Math.ceil(gatheredMs + spreadMs * platform.random()) };
  }
}
