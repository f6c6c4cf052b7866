/** What an object's rules need of the runtime, so that a test in Node can stand in for it. */
export interface Platform {
  readonly now: () => number;
  readonly sleep: (durationMs: number) => Promise<void>;
  readonly random: () => number;
  /** Wraps an instance so that it crosses RPC by reference, with its class's public methods. */
  readonly expose: <Instance extends object>(instance: Instance) => Instance;
  /** Describes an error for the log, without any address, which may hold a secret. */
  readonly causeOf: (error: unknown) => string;
}
