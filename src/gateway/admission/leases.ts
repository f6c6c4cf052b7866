import type { Descriptor } from "../../core/limits/descriptor.ts";
import type { EdgeLease } from "../../core/limits/edge-lease.ts";
import type { LeaseAsk, LeaseEnd } from "../../core/limits/lease.ts";
import { Leaseholder } from "../../core/limits/leaseholder.ts";
import type { Refused } from "../../core/limits/limit-checker.ts";
import { ADMISSION } from "../../core/metrics/catalog.ts";
import { setBounded } from "../../lib/util/bounded-map.ts";
import { EVERYONE } from "../../lib/util/names.ts";
import { sleep } from "../../lib/util/sleep.ts";
import { isLeasable } from "../../policy/lease-scope.ts";
import type { PlanCatalog } from "../../policy/plan-catalog.ts";
import { metrics } from "../../runtime/reporter.ts";
import type { Scope } from "../request/scope.ts";
import type { LeaseCalls } from "./lease-calls.ts";
import { ScopeNamers, type ScopeNamer } from "./lease-scopes.ts";
import { LeasedGrant } from "./leased-grant.ts";
import type { LimitAnswer, Limiter, LimitRequest } from "./limiter.ts";

/** The scopes whose traffic an isolate measures. One with a lease is the newest again at each renewal. */
export const LEASE_SCOPES_MAX = 4096;
/** A name has the value of each limit's `per`, which callers choose. */
const SCOPE_NAME_CHARS_MAX = 1024;

/** A scope that the object has lately decided a request of. */
interface Tracked {
  readonly name: string;
  readonly namer: ScopeNamer;
  readonly holder: Leaseholder;
}

const newId = (): string => crypto.randomUUID();

function mayLease({ kind, descriptor, isClockStale }: LimitRequest): boolean {
  return kind === "call" && !isClockStale && isLeasable(descriptor);
}

function noteDecision(scope: Scope, by: "lease" | "ration"): void {
  scope.note({ isKeyConfirmed: true });
  scope.addToLog({ decided_by: by });
  metrics.add(ADMISSION.edgeDecisions, [by]);
}

function rationed(refused: Refused, { holder, namer }: Tracked, tenant: string): LimitAnswer {
  return {
    ...refused,
    varies: namer.varies,
    refusesAgain(nowMs) {
      const isRefused = holder.refusesAgain(nowMs);
      if (isRefused && tenant !== EVERYONE) metrics.add(ADMISSION.edgeDecisions, ["ration"]);
      return isRefused;
    },
  };
}

/**
 * Wraps a limiter so that a hot tenant's requests are decided in the Worker, from leases. No request
 * waits for one: whichever finds a call due makes it in the background, and shares only its result.
 */
export function withLeases(inner: Limiter, calls: LeaseCalls, plans: PlanCatalog): Limiter {
  const namers = new ScopeNamers(plans);
  const scopes = new Map<string, Tracked>();

  /** Makes one ask, and returns the lease at the end of its term unless a later request has renewed it. */
  async function renew(
    tracked: Tracked,
    lease: EdgeLease,
    ask: LeaseAsk,
    descriptor: Descriptor,
    scope: Scope,
  ): Promise<void> {
    const { name, namer, holder } = tracked;
    const { customRules } = namer;
    setBounded(scopes, name, tracked, LEASE_SCOPES_MAX);
    const answer = await calls.lease(descriptor, { ...ask, customRules }, scope).catch(() => {});
    if (answer?.customRules !== undefined) namers.learn(descriptor.tenant, answer.customRules);
    // The ask was held up and has been repeated. Its term must not be counted from the repeat.
    if (!lease.isLastAsk(ask)) return;
    let end: LeaseEnd | undefined = holder.receive(lease, answer ?? undefined, Date.now());
    if (!end) {
      await sleep(lease.expiresAtMs - Date.now());
      end = holder.leaseOf(ask) && holder.end(lease);
    }
    if (end) await calls.end(descriptor, end, scope);
  }

  function makeDueCalls(
    tracked: Tracked,
    descriptor: Descriptor,
    scope: Scope,
    nowMs: number,
  ): void {
    const { holder } = tracked;
    const end = holder.dueEnd(nowMs);
    if (end) scope.waitUntil(calls.end(descriptor, end, scope));
    const ask = holder.dueAsk(nowMs);
    const lease = ask && holder.leaseOf(ask);
    if (lease) scope.waitUntil(renew(tracked, lease, ask, descriptor, scope));
  }

  function decide(tracked: Tracked, request: LimitRequest, scope: Scope): LimitAnswer | undefined {
    const nowMs = Date.now();
    const lease = tracked.holder.admit(nowMs);
    const refused = lease ? undefined : tracked.holder.refusal(nowMs);
    const answer = lease
      ? new LeasedGrant(lease, request, scope, calls)
      : refused && rationed(refused, tracked, request.descriptor.tenant);
    // The log and the metric tell whether the tenant's object was called.
    if (answer && request.descriptor.tenant !== EVERYONE)
      noteDecision(scope, lease ? "lease" : "ration");
    makeDueCalls(tracked, request.descriptor, scope, nowMs);
    return answer;
  }

  return {
    ...inner,
    foresee(request) {
      const { descriptor } = request;
      const name = mayLease(request) && namers.of(descriptor.tenant).nameOf(descriptor);
      const holder = name ? scopes.get(name)?.holder : undefined;
      const nowMs = Date.now();
      if (holder?.hasRoom(nowMs)) return "granted";
      return holder?.refusal(nowMs) ? "refused" : inner.foresee?.(request);
    },
    acquire(request, scope) {
      if (!mayLease(request)) return inner.acquire(request, scope);
      const { descriptor } = request;
      const namer = namers.of(descriptor.tenant);
      const name = namer.nameOf(descriptor);
      if (name.length > SCOPE_NAME_CHARS_MAX) return inner.acquire(request, scope);
      const tracked = scopes.get(name);
      if (tracked) {
        const answer = decide(tracked, request, scope);
        if (answer) return Promise.resolve(answer);
        // A cached refusal would keep requests from the ration, which only they can use and renew.
        return inner
          .acquire(request, scope)
          .then((asked) =>
            asked.kind === "refused" && tracked.holder.isRationed(Date.now())
              ? { ...asked, refusesAgain: () => false }
              : asked,
          );
      }
      return inner.acquire(request, scope).then((answer) => {
        // Made-up keys must not push real scopes out.
        if (answer.kind !== "granted" && answer.kind !== "refused") return answer;
        const known = scopes.get(name) ?? { name, namer, holder: new Leaseholder(newId) };
        setBounded(scopes, name, known, LEASE_SCOPES_MAX);
        known.holder.count(Date.now());
        return answer;
      });
    },
  };
}
