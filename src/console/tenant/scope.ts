import type { LimitSummary } from "../api/types.ts";

/** The tenant in view, and how the viewer reaches it. */
export interface Scope {
  /** Where its routes are: `/v1`, or the operator's path to it. */
  readonly base: string;
  readonly isOperator: boolean;
  readonly summary: LimitSummary;
}
