import type { Settlement } from "../limits/settlement.ts";
import type { Pass } from "./circuit.ts";
import type { Outcome, SlotRequest, Verdict } from "./types.ts";

/** What a granted bid holds until it is closed. */
export interface Run {
  readonly pass: Pass;
  /** The governor's, at the grant. */
  readonly epoch: number;
  readonly settlement: Settlement;
  outcome?: Outcome;
}

/** The scheduler's record of one ask. */
export interface Waiter {
  readonly ask: SlotRequest;
  readonly className: string;
  readonly serial: number;
  /** Its cost in the fair queue. */
  readonly work: number;
  readonly arrivedAtMs: number;
  /** When it stops waiting. */
  readonly deadlineMs: number;
  /** Cleared once it is called, or must no longer be. */
  onVerdict: ((verdict: Verdict) => void) | undefined;
  run?: Run;
}
