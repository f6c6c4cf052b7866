import { ECHOES_MAX } from "../../core/protocols/llm/made-ids.ts";
import type { Finding } from "../../core/protocols/protocol.ts";
import { isAnonymous } from "../../lib/util/names.ts";
import type { MadeIds } from "../../state/tenant/provider-ids.ts";
import type { Scope } from "../request/scope.ts";
import type { Operation } from "../routing/operation.ts";
import { refuseState } from "./findings.ts";
import { declined, type NotAdmitted } from "./limit-refusal.ts";
import { refund, type Limiter, type LimitRequest } from "./limiter.ts";
import type { Priced } from "./priced.ts";

/*
 * All tenants share the operator's key, so a provider would give any of them what another has
 * stored. A tenant owns the ids that its own calls made, and may name no others.
 */

/** Whose ids an answer makes. */
export interface IdSource {
  readonly upstream: string;
  /** The ids that the caller wrote itself, which the answer may repeat. */
  readonly echoes: readonly string[];
}

/** Anyone may be the next anonymous caller at an address, so such a tenant owns nothing. */
function canOwn({ caller }: Operation): boolean {
  return caller !== undefined && !isAnonymous(caller.tenant);
}

export function stateIn({ description }: Operation): Finding[] {
  return description.findings?.filter(({ kind }) => kind === "state") ?? [];
}

/** The refusal of a request for the id at this place among those that it names. */
export function notOwned(operation: Operation, place: number): NotAdmitted {
  return { ...declined(refuseState(stateIn(operation)[place]?.name ?? "id")), kind: "unowned" };
}

/** Asks a tenant's limits. A request that names stored state is granted only if the tenant's object vouches for all of it. */
export function acquireIfOwned(
  limiter: Limiter,
  request: LimitRequest,
  priced: Priced,
  scope: Scope,
): ReturnType<Limiter["acquire"]> {
  const { operation, target } = priced;
  const { route, mode, description } = operation;
  const named = route.allowsProviderState || !description.findings ? [] : stateIn(operation);
  if (named.length === 0) return limiter.acquire(request, scope);
  const unvouched = { kind: "unowned", place: 0 } as const;
  if (!canOwn(operation)) return Promise.resolve(unvouched);

  // A job is submitted at its first target, and finds the right one when it runs.
  const targets = mode === "job-submit" ? route.targets : [target];
  const upstreams = targets.map(({ upstream }) => upstream.name);
  const namedIds = { upstreams, ids: named.map(({ providerId = "" }) => providerId) };
  const descriptor = { ...request.descriptor, namedIds };
  return limiter
    .acquire({ ...request, descriptor, admitsOnError: false }, scope)
    .then(async (answer) => {
      if (answer.kind !== "granted" || answer.ownsIds) return answer;
      // An object that runs 0.1 admits without looking.
      await refund(answer);
      return unvouched;
    });
}

/** Where the ids in a call's answer come from, if they become its tenant's. */
export function idSourceOf({ operation, target }: Priced): IdSource | undefined {
  const { generation } = operation.description;
  if (!generation || !canOwn(operation)) return undefined;
  const { echoes = [] } = generation;
  // What was let through unchecked may be another's, and so may the ids that come back of it.
  const isUnchecked = operation.route.allowsProviderState && stateIn(operation).length > 0;
  if (isUnchecked || echoes.length > ECHOES_MAX) return undefined;
  return { upstream: target.upstream.name, echoes };
}

/** Those of a plain answer's ids that become its tenant's, if any do. */
export function madeIdsOf(priced: Priced, found: readonly string[]): MadeIds | undefined {
  const source = found.length > 0 ? idSourceOf(priced) : undefined;
  const ids = source ? found.filter((id) => !source.echoes.includes(id)) : [];
  return source && ids.length > 0 ? { upstream: source.upstream, ids } : undefined;
}
