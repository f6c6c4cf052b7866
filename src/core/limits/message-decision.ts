/** The most messages that one call decides, so that a long queue does not hold up the tenant's object. */
export const MESSAGES_PER_DECISION_MAX = 256;

/** What the `messages` limits say of a socket's next messages, which they take in order. */
export interface MessageDecision {
  readonly kind: "decided";
  /** How many of them are charged, and may go. */
  readonly admitted: number;
  /** Set if a leaky bucket holds the last of those back. */
  readonly paced?: Holdup;
  /** Set if a limit has no room for the one after them. */
  readonly refused?: Holdup;
}

export interface Holdup {
  /** The limit's name. */
  readonly limit: string;
  /** Infinite when waiting cannot help. */
  readonly waitMs: number;
  /** When a socket that was refused is to ask again, which may be a little later. */
  readonly retryMs?: number;
}
