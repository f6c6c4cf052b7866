import type { Pass } from "./circuit.ts";
import type { Charged } from "./rates.ts";
import type { Outcome, SlotRequest, Verdict } from "./types.ts";

/** What a granted waiter holds until it is closed. */
export interface Run {
  readonly pass: Pass;
  /** The concurrency controller's epoch at the grant. */
  readonly epoch: number;
  readonly grantedAtMs: number;
  readonly charged: Pick<Charged, "settle">;
  outcome?: Outcome;
}

/** The scheduler's record of one slot request. */
export interface Waiter {
  readonly request: SlotRequest;
  readonly className: string;
  readonly serial: number;
  /** The request's cost in the fair queue. */
  readonly work: number;
  readonly arrivedAtMs: number;
  /** When the request stops waiting. */
  readonly deadlineMs: number;
  /** The callback for the verdict. It is cleared once it is called, or must no longer be. */
  onVerdict: ((verdict: Verdict) => void) | undefined;
  run?: Run;
}
