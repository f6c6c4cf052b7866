import { ADMISSION } from "../../core/metrics/catalog.ts";
import type { Sample } from "../../core/metrics/metric.ts";
import { EVERYONE } from "../../lib/util/names.ts";
import type { Plan } from "../../policy/plans.ts";
import { reportSoon } from "../../runtime/monitor.ts";
import { metrics, reporter } from "../../runtime/reporter.ts";
import { budgetAlerts } from "../../state/monitor/alert.ts";
import type { BudgetUse } from "../../state/tenant/budget-use.ts";
import { OTHER } from "../../state/usage/counts.ts";
import { Scope, type Background, type Observed, type ScopeOptions } from "../request/scope.ts";
import { logEnd } from "./log-lines.ts";
import type { Telemetry } from "./telemetry.ts";
import { countUsage } from "./usage.ts";

const BUDGET_SHOWN_FROM = 0.5;
const BUDGET_SHOWN_MS_MAX = 3_600_000;

function decisionOf({ notes: { refusal, attempts = 0, status }, interruption }: Observed): string {
  const hasLeft = interruption === "client_left" && (refusal !== undefined || status === undefined);
  if (hasLeft) return attempts === 0 ? "client_left" : "admitted";
  return refusal?.code ?? "admitted";
}

function addDecision(telemetry: Telemetry, scope: Observed): void {
  const { notes } = scope;
  const { route, caller, refusal, decidedAtMs = Date.now() } = notes;
  // Preflights and answered calls to the management API are not counted.
  if (!route && !refusal) return;
  const name = route?.name ?? "";
  metrics.add(ADMISSION.requests, [name, caller?.plan ?? "", decisionOf(scope)]);
  metrics.observe(ADMISSION.gateSeconds, [name], (decidedAtMs - scope.startedAtMs) / 1000);
  if (notes.isUnlimited) metrics.add(ADMISSION.unlimited, [name]);
  reportSoon(telemetry.env, scope.waitUntil);
}

/** Counts whether a request was admitted, once: at its answer's headers, or at its end if that comes first. */
export function countDecision(telemetry: Telemetry, scope: Scope): void {
  // A job was counted when it was submitted.
  if (scope.notes.isDecisionCounted || scope.notes.isJobRun) return;
  scope.note({ isDecisionCounted: true });
  addDecision(telemetry, scope);
}

/** Counts and logs a request that was refused without a scope. */
export function recordRefused(telemetry: Telemetry, refused: Observed): void {
  addDecision(telemetry, refused);
  countUsage(telemetry, refused);
  logEnd(telemetry, refused);
}

/** Starts a scope that is logged and counted when it ends. */
export function openScope(
  telemetry: Telemetry,
  background: Background,
  options?: Omit<ScopeOptions, "onEnd">,
): Scope {
  function onEnd(scope: Scope): void {
    countDecision(telemetry, scope);
    countUsage(telemetry, scope);
    logEnd(telemetry, scope);
    if (scope.notes.route || !metrics.isEmpty) reportSoon(telemetry.env, scope.waitUntil);
  }
  return new Scope(background, { ...options, onEnd });
}

/** Adds `read` to the gauges until the result is called, or the request ends. */
export function recordOpen(telemetry: Telemetry, scope: Scope, read: () => Sample[]): () => void {
  const member = { renewedAtMs: Date.now(), read };
  let isOpen = true;
  const remove = reporter.gauges.add(member);
  scope.keepRenewing(() => {
    if (!isOpen) return;
    member.renewedAtMs = Date.now();
    reportSoon(telemetry.env, scope.waitUntil);
  });
  return scope.defer(() => {
    isOpen = false;
    remove();
  });
}

/** A tenant names its own limits, and must not get to make series. */
function limitLabel(plan: Plan, name: string): string {
  return plan.limits.some((it) => it.name === name) ? name : OTHER;
}

export function recordShadowed(scope: Scope, plan: Plan, names: readonly string[]): void {
  if (names.length === 0) return;
  // A fallback asks the same limits again, and a stream that was not announced asks more.
  const known = scope.notes.shadowed ?? [];
  const all = [...new Set([...known, ...names])];
  scope.note({ shadowed: all });
  for (const name of all.slice(known.length)) {
    const limit = limitLabel(plan, name);
    metrics.add(ADMISSION.shadowRefusals, [scope.notes.route?.name ?? "", plan.name, limit]);
  }
}

export function recordOverflowed(scope: Scope, plan: Plan, names?: readonly string[]): void {
  if (!names) return;
  scope.addToLog({ overflow: names });
  for (const name of names) metrics.add(ADMISSION.overflows, [plan.name, limitLabel(plan, name)]);
}

export function recordBudgets(
  telemetry: Telemetry,
  scope: Scope,
  tenant: string,
  uses: readonly BudgetUse[] = [],
): void {
  for (const use of uses) {
    const usedRatio = use.used / use.amount;
    // A budget that was raised or reset is posted too, to take its gauge away.
    const validForMs =
      usedRatio < BUDGET_SHOWN_FROM ? 0 : Math.min(use.endsInMs, BUDGET_SHOWN_MS_MAX);
    const { name: limit } = use;
    // `[limits]` has gauges of its own.
    if (tenant !== EVERYONE)
      reporter.postBudget({ key: `${tenant} ${limit}`, tenant, limit, usedRatio, validForMs });
    for (const alert of budgetAlerts(tenant, use)) reporter.raise(alert);
    reportSoon(telemetry.env, scope.waitUntil);
  }
}
