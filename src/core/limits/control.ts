import type { ControlAllowance } from "./control-allowance.ts";
import type { Call } from "./descriptor.ts";

export function isControl({ controlCost }: Call): boolean {
  return controlCost !== undefined;
}

/**
 * Whether a call is a response or a cancellation, which must arrive even if the rest of its batch
 * is refused.
 */
export function isEssential(call: Call): boolean {
  return isControl(call) && call.rpc === undefined;
}

export function controlCostOf(calls: readonly Call[]): number {
  return calls.reduce((sum, { controlCost = 0 }) => sum + controlCost, 0);
}

/** Marks the control messages as exempt if the allowance covers them. Otherwise they count as any call does. */
export function withExemptions(
  calls: readonly Call[],
  allowance: ControlAllowance,
  nowMs: number,
): readonly Call[] {
  const cost = controlCostOf(calls);
  if (cost === 0 || !allowance.covers(cost, nowMs)) return calls;
  return calls.map((call) => (isControl(call) ? { ...call, isExempt: true } : call));
}

export function areAllExempt(calls: readonly Call[]): boolean {
  return calls.every(({ isExempt }) => isExempt);
}

function countEarners(calls: readonly Call[]): number {
  return calls.filter((call) => call.rpc !== undefined && !isControl(call)).length;
}

/** Takes the cost of an admitted request's exempt messages, and adds what its other MCP calls earn. */
export function noteAdmitted(calls: readonly Call[], allowance: ControlAllowance): void {
  allowance.spend(controlCostOf(calls.filter(({ isExempt }) => isExempt)));
  allowance.earn(countEarners(calls));
}

/**
 * Takes back what calls have earned. A call that never reached its upstream is refunded. If it
 * still earned, a pause would give the allowance away.
 */
export function noteUnsent(calls: readonly Call[], allowance: ControlAllowance): void {
  allowance.earn(-countEarners(calls));
}
