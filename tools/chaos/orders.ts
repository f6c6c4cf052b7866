/** A request with this header is an `Order` for the hooks, and never reaches the gateway. */
export const ORDER_HEADER = "chaos-order";

export type Binding = "TENANT" | "UPSTREAM" | "JOBS" | "RUNNER" | "MONITOR";

/** Without a name, it is the object of its kind that started last. */
export interface Target {
  readonly binding: Binding;
  readonly name?: string;
}

/** Some writes throw, as on a full disk; or one is never confirmed, and the object is reset. */
export type StorageFault = "refused writes" | "lost writes";

export type Order =
  | { readonly kind: "abort" | StorageFault; readonly target: Target }
  | { readonly kind: "list asked"; readonly tenant: string }
  | { readonly kind: "mend storage" | "count timers" };

/** The requests that a hot tenant's object was asked to decide, since the last list. A restart of the process loses them. */
export interface Asked {
  readonly sinceMs: number;
  readonly requestIds: string[];
}
