import type { ChargedCost } from "../cost/charge.ts";
import type { Demand } from "../cost/fit.ts";
import type { Cost } from "../cost/observed-usage.ts";

/**
 * The kinds of idle stream that a `streams` or `concurrent` limit counts apart from calls. A
 * resumed MCP stream may carry a call's answer or nothing, so it can share with neither calls nor
 * listeners.
 */
export const IDLE_SLOT_POOLS = ["listener", "resumed"] as const;

/** One unit of work in a request. A JSON-RPC batch has several. */
export interface Call {
  readonly rpc?: string;
  readonly tool?: string;
  readonly model?: string;
  /** Whether it is work that a route's `reserve` stands for (the default), lesser work, or none. */
  readonly work?: "full" | "light" | "none";
  /** What `tokens` and `spend` limits hold for it. Without it, they do not apply. */
  readonly reserve?: Required<Cost>;
  /** What a control message, which starts no work, takes of the allowance for those. */
  readonly controlCost?: number;
  /**
   * Whether the control allowance covers the call, so it takes no request, slot or place in a
   * queue.
   */
  readonly isExempt?: boolean;
  /** The pool of slots for a stream that mostly idles, and so must not take a slot that work needs. */
  readonly slotPool?: (typeof IDLE_SLOT_POOLS)[number];
}

/** What `when` can ask about a request, apart from its calls. */
export interface RequestMatch {
  readonly plan?: string;
  readonly route?: string;
  /** The request's path, in its canonical spelling. */
  readonly path: string;
  readonly method: string;
}

/** What `per` can divide by, apart from the calls. */
export interface Subject {
  readonly tenant: string;
  /** The plan in force: the operator's assignment, as far as it is known, and else `basePlan`. */
  readonly plan: string;
  /** The plan from the policy's table, the claim or the default. */
  readonly basePlan: string;
  readonly user?: string;
  readonly team?: string;
  /** The id of the caller's API key. */
  readonly key?: string;
  /** The hash of the caller's API key, while the key is yet to be confirmed. */
  readonly keyHash?: string;
  readonly session?: string;
  readonly ip?: string;
}

/** What a request names at an LLM provider. One of `upstreams` must have made it all for the tenant. */
export interface NamedIds {
  readonly upstreams: readonly string[];
  readonly ids: readonly string[];
}

/** Asks for a metered call's tokens and spend to be held, and for its charge to be stored. */
export interface HoldRequest {
  /** The Worker chooses it, so that it can end a hold whose grant never arrived. */
  readonly id: string;
  readonly upstream: string;
  /** What the call costs if it is never renewed or settled. */
  readonly ifExpired: ChargedCost;
}

/** All that the limits know about a request. It is small, because it travels to the object. */
export interface Descriptor extends Subject, RequestMatch {
  readonly plan: string;
  readonly route: string;
  readonly requestId: string;
  /** The team that the Worker takes the caller's key to be in, or "" for none. The object corrects it. */
  readonly keyTeam?: string;
  /** What stands in for `user` and for `team` in a log, if anything does. */
  readonly loggedUser?: string;
  readonly loggedTeam?: string;
  readonly calls: readonly Call[];
  /** How much its one call to a model may use. An enforced limit holds by this, and not by `reserve`. */
  readonly demand?: Demand;
  readonly hold?: HoldRequest;
  /** The requests and `concurrent` slots that each call takes. */
  readonly cost: number;
  readonly isStream: boolean;
  /** Whether only `requests` limits apply, as nobody will say when the request has ended. */
  readonly takesNoSlots?: boolean;
  readonly isSocket?: boolean;
  /** Set where it stands for that many messages of an open WebSocket, which meet only `messages` limits. */
  readonly messages?: number;
  /** Whether it is a running stream whose object has restarted, and lost its slots. */
  readonly isResumed?: boolean;
  /**
   * The calls of earlier tries at this request, for which its `requests` limits are already
   * charged.
   */
  readonly paidCalls?: readonly Call[];
  /** Set where the request gives up its earlier slots and hold for this admission, in the same step. */
  readonly replaces?: { readonly holdId: string | undefined };
  /** Whether the request is to be stored as a job, and run later. */
  readonly isSubmission?: boolean;
  /** Whether it is an attempt at a job, whose id is then `requestId`. */
  readonly isJob?: boolean;
  /** Whether other limits may yet refuse the request, so that its `requests` charge must stay refundable. */
  readonly isRefundable?: boolean;
  /** Whether the request would replace an earlier one of its caller's in the upstream's queue. */
  readonly supersedes?: boolean;
  /** The key of the upstream's queue that the request goes on to, which may shed it. */
  readonly lane?: string;
  /** The factor on the buckets' refill. It is below 1 while the upstream's quota is short. */
  readonly refillFactor?: number;
  readonly namedIds?: NamedIds;
  readonly lifetimeMs: number;
}

/** Whether another object may yet refuse a request, which is then refunded whole. */
export function mayBeRefunded({ lane, isSubmission, isRefundable }: Descriptor): boolean {
  return lane !== undefined || isSubmission === true || isRefundable === true;
}
