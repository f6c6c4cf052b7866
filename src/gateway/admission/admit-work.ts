import type { Caller } from "../../auth/caller.ts";
import { pseudonymize } from "../request/pseudonyms.ts";
import type { Scope } from "../request/scope.ts";
import type { Operation } from "../routing/operation.ts";
import type { Admission } from "./admission.ts";
import { admit } from "./admit.ts";
import type { Gateway } from "./gateway.ts";
import type { NotAdmitted } from "./limit-refusal.ts";
import { withCurrentPlan } from "./limiter.ts";
import { admitToPool, membersFor, recordMember } from "./pool.ts";

/** Work that was refused. If its upstream refused it, it has an `admission`, which is yet to be finished. */
export interface RefusedWork extends NotAdmitted {
  readonly admission?: Admission;
}

/** Admits work under its tenant's limits, and waits for its place at the upstream. */
export async function admitWork(
  gateway: Gateway,
  operation: Operation & { caller: Caller },
  scope: Scope,
): Promise<Admission | RefusedWork> {
  const { route } = operation;
  const { user, team, session, calls } = operation.description;
  // As for a request, a session may be a credential.
  const pseudonyms = session === undefined ? undefined : await pseudonymize([session]);
  const description = { ...operation.description, pseudonyms };
  scope.note({
    route,
    tenant: operation.caller.tenant,
    user,
    team,
    session,
    pseudonyms,
    call: calls[0],
  });
  scope.addToLog({ upstream: route.upstream.name });

  const [target] = route.targets;
  const members = target.pool && membersFor(target.pool, operation);
  const admission = await withCurrentPlan(() => {
    const caller = gateway.tenants.withAssignedPlan(operation.caller);
    scope.note({ caller });
    const current = { ...operation, caller, description };
    return members
      ? admitToPool({ gateway, operation: current, scope, members, earlier: [] })
      : admit(gateway, current, target, scope);
  });
  if (admission.kind !== "admitted") return admission;
  const refused = await admission.slot();
  if (refused) return { ...refused, limits: admission.limits, admission };
  if (members) recordMember(admission, members[0]);
  return admission;
}
