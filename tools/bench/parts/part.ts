export interface Settings {
  readonly rounds: number;
  /** How long one subject is loaded in one round. */
  readonly seconds: number;
  readonly warmUpSeconds: number;
  readonly connections: number;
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
