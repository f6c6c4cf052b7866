import { budgetAlerts } from "../../alerts/alert.ts";
import { ADMISSION } from "../../metrics/catalog.ts";
import type { Sample } from "../../metrics/metric.ts";
import type { Plan } from "../../policy/plans.ts";
import { reportSoon } from "../../telemetry/monitor.ts";
import { reporter, tally } from "../../telemetry/reporter.ts";
import type { BudgetUse } from "../../tenant/budget-use.ts";
import { OTHER } from "../../usage/counts.ts";
import type { Exchange } from "../exchange.ts";
import { logEnd } from "./log-lines.ts";
import { countUsage } from "./usage.ts";

const BUDGET_SHOWN_FROM = 0.5;
const BUDGET_SHOWN_MS_MAX = 3_600_000;

function report(exchange: Exchange): void {
  reportSoon(exchange.env, (work) => exchange.inBackground(work));
}

function decisionOf({ refusal, interruption, attempts, status }: Exchange): string {
  const hasLeft = interruption === "client_left" && (refusal !== undefined || status === undefined);
  if (hasLeft) return attempts === 0 ? "client_left" : "admitted";
  return refusal?.code ?? "admitted";
}

function countDecision(exchange: Exchange): void {
  const { route, caller, refusal, decidedAtMs = Date.now() } = exchange;
  // What is left are preflights and the gateway's own routes, a scrape among them.
  if (!route && !refusal) return;
  const name = route?.name ?? "";
  tally.add(ADMISSION.requests, [name, caller?.plan ?? "", decisionOf(exchange)]);
  tally.observe(ADMISSION.gateSeconds, [name], (decidedAtMs - exchange.startedAtMs) / 1000);
  if (exchange.notes.unlimited) tally.add(ADMISSION.unlimited, [name]);
  report(exchange);
}

/**
 * Logs and counts a request when it ends. Returns what to call at its answer's headers, as a
 * stream that lasts an hour was admitted now.
 */
export function watchRequest(exchange: Exchange, isJobRun: boolean): () => void {
  // A job was counted when it was submitted.
  let isCounted = isJobRun;
  const count = (): void => {
    if (!isCounted) countDecision(exchange);
    isCounted = true;
  };
  exchange.defer(() => {
    count();
    countUsage(exchange, isJobRun);
    logEnd(exchange);
    if (exchange.route || !tally.isEmpty) report(exchange);
  });
  return count;
}

/** Adds `read` to the gauges until the result is called, or the request ends. */
export function watchOpen(exchange: Exchange, read: () => Sample[]): () => void {
  const member = { renewedAtMs: Date.now(), read };
  let isOpen = true;
  reporter.census.add(member);
  exchange.keepRenewing(() => {
    if (!isOpen) return;
    member.renewedAtMs = Date.now();
    report(exchange);
  });
  return exchange.defer(() => {
    isOpen = false;
    reporter.census.remove(member);
  });
}

/** A tenant names its own limits, and must not get to make series. */
function limitLabel(plan: Plan, name: string): string {
  return plan.limits.some((it) => it.name === name) ? name : OTHER;
}

export function watchShadowed(exchange: Exchange, plan: Plan, names: readonly string[]): void {
  if (names.length === 0) return;
  // A fallback asks the same limits again, and a stream that was not announced asks more.
  const known = (exchange.notes.shadow ?? []) as readonly string[];
  const all = [...new Set([...known, ...names])];
  exchange.note({ shadow: all });
  for (const name of all.slice(known.length)) {
    const limit = limitLabel(plan, name);
    tally.add(ADMISSION.shadowRefusals, [exchange.route?.name ?? "", plan.name, limit]);
  }
}

export function watchOverflowed(exchange: Exchange, plan: Plan, names?: readonly string[]): void {
  if (!names) return;
  exchange.note({ overflow: names });
  for (const name of names) tally.add(ADMISSION.overflows, [plan.name, limitLabel(plan, name)]);
}

export function watchBudgets(
  exchange: Exchange,
  tenant: string,
  uses: readonly BudgetUse[] = [],
): void {
  for (const use of uses) {
    const usedRatio = use.used / use.amount;
    // A budget that was raised or reset is posted too, to take its gauge away.
    const validForMs =
      usedRatio < BUDGET_SHOWN_FROM ? 0 : Math.min(use.endsInMs, BUDGET_SHOWN_MS_MAX);
    reporter.postBudget({
      key: `${tenant} ${use.name}`,
      tenant,
      limit: use.name,
      usedRatio,
      validForMs,
    });
    for (const alert of budgetAlerts(tenant, use)) reporter.raise(alert);
    report(exchange);
  }
}
