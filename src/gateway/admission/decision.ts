import { shown } from "../../core/cost/money.ts";
import { costOf, type Usage } from "../../core/cost/usage-report.ts";
import type { Meter } from "../../core/limits/limit.ts";
import { isAnonymous, tenantIdOf } from "../../lib/util/names.ts";
import type { Admission } from "./admission.ts";

export interface LimitSummary {
  readonly name: string;
  readonly meter: Meter;
  readonly mode: "enforce" | "shadow";
  readonly limit: number;
  readonly remaining: number;
}

/**
 * What the gate knows of a request that it has admitted.
 *
 * @example
 * app.get("/whoami", (c) => c.json({ tenant: c.var.sluice.tenant, plan: c.var.sluice.plan }));
 */
export interface Decision {
  readonly requestId: string;
  /** The tenant that pays. It is absent, like the plan, on a public route for which nobody pays. */
  readonly tenant: string | undefined;
  readonly plan: string | undefined;
  readonly isAnonymous: boolean;
  readonly user: string | undefined;
  readonly team: string | undefined;
  readonly route: string;
  /** Set while the request runs as a job. */
  readonly jobId: string | undefined;
  /** The limits that applied, as the admission left them. */
  readonly limits: readonly LimitSummary[];
  /**
   * Charges this in place of the route's `reserve`. A later figure replaces an earlier one, until
   * the response ends.
   */
  readonly reportUsage: (usage: Usage) => void;
}

export function decisionOf(admission: Admission): Decision {
  const { id } = admission.scope;
  const { mode, caller, route, description } = admission.priced.operation;
  return {
    requestId: id,
    tenant: caller && (isAnonymous(caller.tenant) ? caller.tenant : tenantIdOf(caller.tenant)),
    plan: caller?.plan,
    isAnonymous: !caller || isAnonymous(caller.tenant),
    user: description.user,
    team: description.team,
    route: route.name,
    jobId: mode === "job-run" ? id : undefined,
    limits: admission.limits.map(({ name, meter, shadow, limit, remaining }) => ({
      name,
      meter,
      mode: shadow ? "shadow" : "enforce",
      limit: shown(limit, meter),
      remaining: shown(remaining, meter),
    })),
    reportUsage: (usage) => {
      if (!route.reserve) {
        throw new Error(
          `The route "${route.name}" takes no usage report: give it a reserve, such as { tokens = 0 }. An LLM route reads usage from the response.`,
        );
      }
      admission.costMeter.observe({ reported: costOf(usage) });
    },
  };
}
