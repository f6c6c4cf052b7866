// Stands in for `cloudflare:workers` in Node.

export class DurableObject {
  protected readonly ctx: unknown;
  protected readonly env: unknown;

  constructor(ctx: unknown, env: unknown) {
    this.ctx = ctx;
    this.env = env;
  }
}

export class RpcTarget {
  /** Tells the simulated network to pass it by reference. */
  readonly isRpcTarget = true;
}
