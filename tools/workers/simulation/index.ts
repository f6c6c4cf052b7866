// The shipped limiter and the shipped tenant's object, for the simulation of leases to run in Node.
import { Tenant } from "../../../durable-objects/tenant.ts";
import { createGateway } from "../../../src/gateway/admission/gateway.ts";
import { Scope } from "../../../src/gateway/request/scope.ts";
import { Telemetry } from "../../../src/gateway/telemetry/telemetry.ts";
import { parsePolicy, policyOf, type Parsed } from "../../../src/policy/load.ts";
import type { Env } from "../../../src/runtime/env.ts";
import type { Deployment, Outcome } from "../../simulation/leases/deployment.ts";

const PLAN = "simulated";
const DESCRIPTOR = {
  tenant: "acme",
  plan: PLAN,
  basePlan: PLAN,
  route: "all",
  path: "/",
  method: "GET",
  calls: [{}],
  cost: 1,
  isStream: false,
  lifetimeMs: 3_600_000,
};
const BACKGROUND = { waitUntil(): void {} };
const NO_FEEDBACK = { refillFactor: 1 };

export function deploy(limits: object, isLeasing: boolean): Deployment {
  const parsed = parsePolicy(
    {
      auth: { default_plan: PLAN, jwt: { secret: "a-development-secret", audience: false } },
      plans: { [PLAN]: { limits } },
      upstreams: { api: { url: "http://127.0.0.1" } },
      routes: [{ name: DESCRIPTOR.route, path: "/*", upstream: "api" }],
    },
    {},
  );
  const policy = policyOf(parsed);

  class TenantObject extends Tenant {
    protected readonly loadPolicy = (): Parsed => parsed;
  }

  return {
    startObject(storage) {
      const ctx = { ...BACKGROUND, id: { name: DESCRIPTOR.tenant }, storage };
      return new TenantObject(ctx as unknown as DurableObjectState, {} as Env);
    },

    startIsolate(stub) {
      const TENANT = { idFromName: () => ({}), get: () => stub };
      const MONITOR = { getByName: () => ({ merge: async () => {} }) };
      const { limiter } = createGateway(
        policy,
        new Telemetry({ TENANT, MONITOR } as unknown as Env),
      );

      return async (requestId, onInterrupt): Promise<Outcome> => {
        const scope = new Scope(BACKGROUND, { id: requestId });
        const descriptor = { ...DESCRIPTOR, requestId };
        const answer = await limiter.acquire(
          {
            kind: "call",
            descriptor,
            hasTenant: true,
            admitsOnError: false,
            isClockStale: !isLeasing,
          },
          scope,
        );
        if (answer.kind === "granted") {
          scope.cancellation.onCancel(onInterrupt);
          const end = (): void => {
            void answer.settle({}, NO_FEEDBACK, false);
            scope.finish("ok");
          };
          return { kind: "admitted", delayMs: answer.delayMs, end };
        }
        scope.finish(answer.kind);
        if (answer.kind !== "refused") return { kind: "failed" };
        const [{ meter, waitMs }] = answer.violations;
        return { kind: "refused", waitMs: meter === "requests" ? waitMs : undefined };
      };
    },
  };
}
