/** One row of the conflation table. The paths are JSON pointers into the event's data. */
export interface ConflationRule {
  /** The SSE event's name, or the `type` or `method` in its JSON. */
  readonly event: string;
  /**
   * The pointer to what the event is about. Without a key, all events of the rule replace one
   * another.
   */
  readonly key?: string;
  /** The pointer to a percentage, or a count out of `total`. */
  readonly value?: string;
  readonly total?: string;
  readonly stage?: string;
  /** The pointer to when the event was born, to measure lag from. */
  readonly time?: string;
  readonly ends?: readonly string[];
}

export interface StreamOptions {
  readonly intervalMs: number;
  readonly stepPercent: number;
  readonly bufferBytes: number;
  readonly eventBytesMax: number;
  readonly progressBytesMax: number;
  readonly heartbeatMs: number;
  readonly stallMs: number;
  /** The route's own conflation rules, which come before its protocol's. */
  readonly rules: readonly ConflationRule[];
  /** Where the first step of degradation begins, and how long that must last. */
  readonly degrade: {
    readonly eventsPerSecond: number;
    readonly lagMs: number;
    readonly afterMs: number;
  };
}
