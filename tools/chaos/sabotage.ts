import type { PromiseName } from "./checks/index.ts";

/** One wrong edit of the product, which the check of its promise must notice. */
export interface Sabotage {
  readonly promise: PromiseName;
  readonly effect: string;
  readonly file: string;
  readonly snippet: string;
  readonly replacement: string;
}

export const SABOTAGES = {
  limits: {
    promise: "limits",
    effect: "A restarted object forgets its precharge",
    file: "src/core/limits/stored-counter.ts",
    snippet: "counter.charge(record.lease.amount);",
    replacement: "",
  },
  refusals: {
    promise: "refusals",
    effect: "A shed request is not refunded",
    file: "src/state/tenant/permit.ts",
    snippet: "this.#close(used);",
    replacement: "this.#close({ ...used, requests: undefined });",
  },
  slots: {
    promise: "slots",
    effect: "A permit that ends keeps its stream slot",
    file: "src/state/tenant/permit.ts",
    snippet: "this.#permitted.slots?.release();",
    replacement: 'this.#permitted.slots?.release("concurrent");',
  },
  waits: {
    promise: "waits",
    effect: "A refusal names four fifths of the wait",
    file: "src/gateway/admission/limit-refusal.ts",
    snippet: "retryAfterMs: waitMs });",
    replacement: "retryAfterMs: Math.ceil(waitMs * 0.8) });",
  },
  streams: {
    promise: "streams",
    effect: "An upstream that breaks between two events ends its stream cleanly",
    file: "src/gateway/proxy/upstream-feed.ts",
    snippet: "this.isBroken = true;",
    replacement: "",
  },
  bounds: {
    promise: "bounds",
    effect: "`max_event` is ignored",
    file: "src/core/streams/pipeline.ts",
    snippet: "const { eventBytesMax } = this.#options;",
    replacement: "const eventBytesMax = Infinity;",
  },
  jobs: {
    promise: "jobs",
    effect: "A job whose attempt a crash cut off is forgotten",
    file: "src/state/jobs/backlog.ts",
    snippet: 'if (job.isClaimed) this.report(run, { kind: "lost" }, nowMs);',
    replacement: "if (job.isClaimed) this.#store.replace(job, undefined);",
  },
  tenants: {
    promise: "tenants",
    effect: "Tenants share idempotency keys at the upstream",
    file: "src/gateway/jobs/submission.ts",
    snippet: "[tenant, owner, user, ...parts]",
    replacement: "[owner, user, ...parts]",
  },
  budgets: {
    promise: "budgets",
    effect: "A budget does not count what calls in flight hold",
    file: "src/core/limits/rate-status.ts",
    snippet: "free: rate.capacity - counter.spent() - held, held }",
    replacement: "free: rate.capacity - counter.spent(), held }",
  },
  bills: {
    promise: "bills",
    effect: "A restarted object forgets the charges that its counters had not yet written",
    file: "src/state/tenant/holds.ts",
    snippet: "limitChecker.chargeUnwritten(costs, settledAtMs, () => table.delete(id));",
    replacement: "table.delete(id);",
  },
  leaving: {
    promise: "bills",
    effect: "A call that is left is not read on for its usage",
    file: "src/gateway/admission/usage-wait.ts",
    snippet: "scope.timers.after(READ_ON_MS, () => this.end());",
    replacement: "this.end();",
  },
  keys: {
    promise: "keys",
    effect: "A call that has waited is sent without a second look at its key",
    file: "src/gateway/admission/admission.ts",
    snippet: "if (isFresh || isUnlimited) return undefined;",
    replacement: "return undefined;",
  },
  sockets: {
    promise: "streams",
    effect: "A WebSocket whose other side breaks closes as if all were well",
    file: "src/gateway/proxy/deliver-socket.ts",
    snippet: "INTERNAL_ERROR = 1011",
    replacement: "INTERNAL_ERROR = 1000",
  },
  replies: {
    promise: "streams",
    effect: "A plain reply that breaks off is ended cleanly",
    file: "src/gateway/proxy/deliver-plain.ts",
    snippet: 'writer.abort(new Error("The reply broke off"))',
    replacement: "writer.close()",
  },
  stall: {
    promise: "slots",
    effect: "`stall` does not cover a plain reply",
    file: "src/gateway/proxy/deliver-plain.ts",
    snippet: 'scope.interrupt("stalled")',
    replacement: "{}",
  },
  isolates: {
    promise: "limits",
    effect: "Each isolate has an upstream's capacity to itself",
    file: "src/gateway/admission/upstream-gate.ts",
    snippet: "upstreamObject(env, name).acquire(",
    replacement: "upstreamObject(env, name + (globalThis.isolateId ??= Math.random())).acquire(",
  },
  prepay: {
    promise: "limits",
    effect: "A lease's block is charged when it is granted, and so refills while it is still out",
    file: "src/state/tenant/leases.ts",
    snippet: "this.#store(keys, lease.untilMs, nowMs);",
    replacement: "this.#report(lease, lease.granted, nowMs);",
  },
} satisfies Record<string, Sabotage>;

export type SabotageName = keyof typeof SABOTAGES;
export const SABOTAGE_NAMES = Object.keys(SABOTAGES) as SabotageName[];

/** The text of the sabotage's file, with the edit made. */
export function sabotaged(source: string, { file, snippet, replacement }: Sabotage): string {
  const parts = source.split(snippet);
  if (parts.length !== 2) {
    throw new Error(
      `${file} has "${snippet}" ${parts.length - 1} times, not once. Update tools/chaos/sabotage.ts.`,
    );
  }
  return parts.join(replacement);
}
