import type { OpenGate } from "./gates.ts";

export interface Figure {
  readonly name: string;
  /** Infinite for what had not happened when the run ended. */
  readonly value: number;
  readonly decimals: number;
  /** The target. A figure without either bound is there for comparison. */
  readonly min?: number;
  readonly max?: number;
}

export interface Result {
  readonly figures: readonly Figure[];
  readonly curve: readonly (readonly [x: number, y: number])[];
}

export interface Scenario {
  /** Names its chart's file. */
  readonly name: string;
  readonly title: string;
  readonly axes: { readonly x: string; readonly y: string };
  run(openGate: OpenGate, seed: number): Result;
}

export function meetsTarget({ value, min = -Infinity, max = Infinity }: Figure): boolean {
  return value >= min && value <= max;
}
