import { ADMISSION } from "../../core/metrics/catalog.ts";
import type { Sample } from "../../core/metrics/metric.ts";
import type { Plan } from "../../policy/plans.ts";
import { reportSoon } from "../../runtime/monitor.ts";
import { metrics, reporter } from "../../runtime/reporter.ts";
import { budgetAlerts } from "../../state/monitor/alert.ts";
import type { BudgetUse } from "../../state/tenant/budget-use.ts";
import { OTHER } from "../../state/usage/counts.ts";
import type { Exchange } from "../request/exchange.ts";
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
  metrics.add(ADMISSION.requests, [name, caller?.plan ?? "", decisionOf(exchange)]);
  metrics.observe(ADMISSION.gateSeconds, [name], (decidedAtMs - exchange.startedAtMs) / 1000);
  if (exchange.notes.unlimited) metrics.add(ADMISSION.unlimited, [name]);
  report(exchange);
}

/**
 * Logs and counts a request when it ends. Returns what to call at its answer's headers, as a
 * stream that lasts an hour was admitted now.
 */
export function recordRequest(exchange: Exchange, isJobRun: boolean): () => void {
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
    if (exchange.route || !metrics.isEmpty) report(exchange);
  });
  return count;
}

/** Adds `read` to the gauges until the result is called, or the request ends. */
export function recordOpen(exchange: Exchange, read: () => Sample[]): () => void {
  const member = { renewedAtMs: Date.now(), read };
  let isOpen = true;
  reporter.gauges.add(member);
  exchange.keepRenewing(() => {
    if (!isOpen) return;
    member.renewedAtMs = Date.now();
    report(exchange);
  });
  return exchange.defer(() => {
    isOpen = false;
    reporter.gauges.remove(member);
  });
}

/** A tenant names its own limits, and must not get to make series. */
function limitLabel(plan: Plan, name: string): string {
  return plan.limits.some((it) => it.name === name) ? name : OTHER;
}

export function recordShadowed(exchange: Exchange, plan: Plan, names: readonly string[]): void {
  if (names.length === 0) return;
  // A fallback asks the same limits again, and a stream that was not announced asks more.
  const known = (exchange.notes.shadow ?? []) as readonly string[];
  const all = [...new Set([...known, ...names])];
  exchange.note({ shadow: all });
  for (const name of all.slice(known.length)) {
    const limit = limitLabel(plan, name);
    metrics.add(ADMISSION.shadowRefusals, [exchange.route?.name ?? "", plan.name, limit]);
  }
}

export function recordOverflowed(exchange: Exchange, plan: Plan, names?: readonly string[]): void {
  if (!names) return;
  exchange.note({ overflow: names });
  for (const name of names) metrics.add(ADMISSION.overflows, [plan.name, limitLabel(plan, name)]);
}

export function recordBudgets(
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
