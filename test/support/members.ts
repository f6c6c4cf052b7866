import { randomUUID } from "node:crypto";
import { test } from "vitest";
import { rankFor } from "../../src/core/scheduler/rendezvous.ts";
import { ADMIN_TOKEN, credentials } from "./api.ts";
import { usePools } from "./pools.ts";

/**
 * One gateway, on which each `memberTest` has a route to a pool of two new upstreams. The test gets
 * both, and a caller whose tenant prefers the first. Requests sent through `first` take that route.
 */
export function useMembers(plans, tables) {
  const { rig, addPool } = usePools(plans, { secrets: { ADMIN_TOKEN } }, tables);

  function callerPreferring(member, members, claims) {
    const targets = members.map(({ name }) => ({ upstream: { name, weight: 1 } }));
    let tenant;
    do tenant = randomUUID();
    while (rankFor(tenant, targets)[0].upstream.name !== member.name);
    return rig.caller({ tenant_id: tenant, ...claims });
  }

  /** `own` has what only the second member has. */
  function memberTest(title, { route, plan, own, ...both }, body) {
    const [first, second] = [addPool({ ...both, route }), addPool({ ...both, ...own })];
    first.route.upstream = [first.name, second.name];
    const newCaller = (member = first) => callerPreferring(member, [first, second], { plan });
    test(title, async () => body({ first, second, caller: await newCaller(), newCaller }));
  }

  async function operate(path, method, body) {
    const response = await rig.gateway.fetch(`/_sluice${path}`, {
      method,
      headers: { ...credentials(ADMIN_TOKEN), "content-type": "application/json" },
      body: body && JSON.stringify(body),
    });
    return response.json();
  }

  const admin = (path, body) => operate(`/admin${path}`, body ? "PATCH" : "GET", body);

  return { rig, addPool, memberTest, admin, operate };
}

export const memberOf = ({ headers }) => headers["sluice-upstream"];
