import { shown } from "../../core/cost/money.ts";
import { EVERYONE, tenantIdOf } from "../../lib/util/names.ts";
import { toTime } from "../../lib/util/time.ts";
import type { Job } from "../jobs/job.ts";
import type { BudgetUse } from "../tenant/budget-use.ts";

const WARNING_RATIO = 0.8;
/** How late an alert may be raised again, by a report that is resent or crosses the end of its window. */
const REPEAT_MS_MAX = 3_600_000;

/** Something that the operator is told of once. */
export interface Alert {
  readonly type: "breaker.opened" | "job.dead" | "budget.warning" | "budget.exhausted";
  /** What tells this alert from any other of its type. */
  readonly key: string;
  /** For how long the same alert may be raised again, and must not be sent again. */
  readonly mutesForMs: number;
  readonly text: string;
  readonly data: { readonly tenant?: string } & Readonly<Record<string, unknown>>;
}

export function breakerAlert(upstream: string, nowMs: number): Alert {
  return {
    type: "breaker.opened",
    key: `${upstream} ${nowMs}`,
    mutesForMs: REPEAT_MS_MAX,
    text: `The breaker of the upstream ${upstream} has opened.`,
    data: { upstream },
  };
}

export function deadJobAlert({ id, tenant, route, attempts, revision, lastError }: Job): Alert {
  return {
    type: "job.dead",
    key: `${id} ${revision}`,
    mutesForMs: REPEAT_MS_MAX,
    text: `The job ${id} on the route ${route} is dead.`,
    data: { tenant: tenantIdOf(tenant), job_id: id, route, attempts, code: lastError?.code },
  };
}

/** The alerts for the marks that a budget has reached. One too full for a request counts as used up. */
export function budgetAlerts(tenant: string, use: BudgetUse): Alert[] {
  const { name, meter, amount, used, windowEndMs } = use;
  if (used < amount * WARNING_RATIO) return [];
  const percent = Math.floor((used * 100) / amount);
  const id = tenant === EVERYONE ? undefined : tenantIdOf(tenant);
  // A chat would read markup in a tenant's id, so the text has it percent-encoded.
  const subject = id === undefined ? "The whole service" : `The tenant ${encodeURIComponent(id)}`;
  const common = {
    key: `${tenant} ${name} ${amount} ${windowEndMs}`,
    mutesForMs: use.endsInMs + REPEAT_MS_MAX,
    data: {
      tenant: id,
      limit: name,
      meter,
      amount: shown(amount, meter),
      used: shown(used, meter),
      percent,
      resets_at: toTime(windowEndMs),
    },
  };
  const warning: Alert = {
    ...common,
    type: "budget.warning",
    text: `${subject} has used ${percent}% of its budget ${name}.`,
  };
  if (used < amount && !use.hasRefused) return [warning];
  const text = `${subject} has used up its budget ${name}.`;
  return [warning, { ...common, type: "budget.exhausted", text }];
}
