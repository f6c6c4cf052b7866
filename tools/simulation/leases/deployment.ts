// What the simulation sees of the shipped code. `tools/workers/simulation/index.ts` implements it.

export type Outcome =
  | { readonly kind: "admitted"; readonly delayMs: number; readonly end: () => void }
  /** Only a rate promises that its wait is enough. */
  | { readonly kind: "refused"; readonly waitMs: number | undefined }
  | { readonly kind: "failed" };

/** Asks an isolate's limiter. `onInterrupt` is called if the gateway ends a request that it had admitted. */
export type Admit = (requestId: string, onInterrupt: () => void) => Promise<Outcome>;

/** The gateway, with a policy of one plan. */
export interface Deployment {
  startObject(storage: object): object;
  startIsolate(tenantStub: object): Admit;
}
