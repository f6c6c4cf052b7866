import type { Shape } from "../harness/stage.ts";

export interface Settings {
  readonly rounds: number;
  /** How long one subject is loaded in one round. */
  readonly seconds: number;
  readonly warmUpSeconds: number;
  readonly connections: number;
  readonly shapes: readonly Shape[];
  /** A git revision, which is built and measured in the same rounds. */
  readonly against?: string;
  readonly streams: number;
  /** How long calls and rows are still counted after the traffic. */
  readonly watchSeconds: number;
  /** The time between a tenant's lone requests. */
  readonly pauseSeconds: number;
}

/** One row of the closing table. */
export interface Verdict {
  readonly work: string;
  readonly figure: string;
  readonly target: string;
  readonly isMet: boolean;
}

export interface Findings {
  /** Markdown. */
  readonly tables: string[];
  readonly verdicts: Verdict[];
}

export type Part = (settings: Settings) => Promise<Findings>;

export function atLeast(work: string, figure: number, least: number): Verdict {
  return { work, figure: figure.toFixed(2), target: `at least ${least}`, isMet: figure >= least };
}

export function atMost(work: string, figure: number, most: number): Verdict {
  return { work, figure: figure.toFixed(2), target: `at most ${most}`, isMet: figure <= most };
}

export function under(work: string, figure: number, bound: number): Verdict {
  return { work, figure: figure.toFixed(2), target: `under ${bound}`, isMet: figure < bound };
}
