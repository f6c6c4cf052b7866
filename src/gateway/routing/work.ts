import type { Caller, Identity } from "../../auth/caller.ts";
import type { Identifier } from "../../auth/identify.ts";
import { costOf, type Usage } from "../../core/cost/usage-report.ts";
import { http } from "../../core/protocols/http.ts";
import { isLlmProtocol } from "../../core/protocols/protocol.ts";
import { Refusal } from "../../lib/http/refusal.ts";
import { isAnonymous, isTenantId, NAME_CHARS_MAX } from "../../lib/util/names.ts";
import { listChoices } from "../../policy/issue.ts";
import type { Policy, Route } from "../../policy/policy.ts";
import type { Operation } from "./operation.ts";

/**
 * A piece of work, in the terms that limits are written in.
 *
 * @example
 * const work: Work = { tenant: "acme", tool: "export", reserve: { tokens: 2000 }, waitMs: 5000 };
 */
export interface Work extends Omit<Identity, "isManager"> {
  /** As in the decision that `tenant` came from. If true, the work is on the `auth.anonymous` plan. */
  readonly isAnonymous?: boolean;
  /** The route whose limits, upstream and defaults apply. Without one, the work counts as the route `app`. */
  readonly route?: string;
  readonly session?: string;
  readonly tool?: string;
  readonly model?: string;
  /** The requests and slots that the work takes. This, `reserve` and `class` replace the route's. */
  readonly cost?: number;
  readonly reserve?: Usage;
  readonly class?: string;
  /** Whether it also takes a slot of the `streams` limits. */
  readonly isStream?: boolean;
  /** The longest wait in the upstream's queue, if less than the class allows. */
  readonly waitMs?: number;
}

/** A mistake in one field of a `Work`, which only the policy can show. */
export class WorkError extends RangeError {
  readonly field: keyof Work;

  constructor(field: keyof Work, message: string) {
    super(message);
    this.field = field;
  }
}

function choose<Item extends { name: string }>(
  kind: "route" | "class",
  name: string,
  items: readonly Item[],
): Item {
  const item = items.find((it) => it.name === name);
  if (item) return item;
  const fix = items.length > 0 ? `use ${listChoices(items.map((it) => it.name))}` : "leave it out";
  throw new WorkError(kind, `${JSON.stringify(name)} names no ${kind}; ${fix}`);
}

function routeOf(policy: Policy, { route: name, class: className, cost, reserve }: Work): Route {
  const route = name === undefined ? policy.defaultRoute : choose("route", name, policy.routes);
  if (className !== undefined) choose("class", className, route.upstream.capacity?.classes ?? []);
  if (cost !== undefined && !(Number.isSafeInteger(cost) && cost >= 1))
    throw new RangeError("cost must be a whole number from 1");
  // Work has no body to estimate from, and must still meet an LLM route's budgets.
  const routeReserve = isLlmProtocol(route.protocol) ? {} : route.reserve;
  return {
    ...route,
    className: className ?? route.className,
    cost: cost ?? route.cost,
    reserve: reserve ? costOf(reserve) : routeReserve,
  };
}

function anonymousCaller({ auth }: Policy, { tenant, user, team }: Work): Caller {
  const plan = auth.anonymous;
  if (plan === undefined) throw new Error("The policy needs auth.anonymous, for anonymous work");
  if (typeof tenant !== "string" || !isTenantId(tenant) || !isAnonymous(tenant))
    throw new WorkError(
      "tenant",
      "With isAnonymous, tenant must be that of an anonymous caller's decision",
    );
  return { tenant, plan, basePlan: plan, user: user || undefined, team: team || undefined };
}

function callerOf(policy: Policy, work: Work, identifier: Identifier): Caller {
  if (work.isAnonymous) return anonymousCaller(policy, work);
  if (policy.auth.default_plan === undefined)
    throw new Error("The policy needs auth.default_plan, for tenants that have no other plan");
  const caller = identifier.byIdentity(work);
  if (caller instanceof Refusal) throw new WorkError("tenant", caller.message);
  // Taken for an id, it would give a visitor the default plan, and counts of its own.
  if (work.isAnonymous === undefined && isAnonymous(work.tenant))
    throw new WorkError(
      "tenant",
      "tenant may be an anonymous caller's; pass the decision's isAnonymous too",
    );
  return caller;
}

/** Throws for a mistake in the calling code, which no wait would cure. */
export function operationOf(
  work: Work,
  policy: Policy,
  identifier: Identifier,
): Operation & { caller: Caller } {
  const { user, team, session, tool, model, waitMs } = work;
  const caller = callerOf(policy, work, identifier);
  for (const [fact, name = ""] of Object.entries({ user, team, session, tool, model })) {
    if (typeof name !== "string" || name.length > NAME_CHARS_MAX)
      throw new RangeError(`${fact} must be text of up to ${NAME_CHARS_MAX} characters`);
  }
  if (waitMs !== undefined && !(waitMs > 0)) throw new RangeError("waitMs must be above 0");
  const route = routeOf(policy, work);
  return {
    mode: "work",
    isClockStale: true,
    caller,
    match: { path: "", method: "" },
    ip: undefined,
    route,
    queue: { deadlineMs: waitMs, className: undefined, supersedeKey: undefined },
    description: {
      calls: [{ tool, model: route.model ?? model }],
      session,
      user: caller.user,
      team: caller.team,
      stream: work.isStream ? "announced" : "none",
      errorFormat: http.errorFormat,
      path: "/",
      idempotencyKey: undefined,
    },
  };
}
