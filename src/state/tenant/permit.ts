import type { Descriptor } from "../../core/limits/descriptor.ts";
import type { CountMeter, LimitCost } from "../../core/limits/limit.ts";
import type { Amounts, Settlement } from "../../core/limits/settlement.ts";
import type { SlotHold } from "../../core/limits/slots.ts";
import type { StreamReport } from "../../core/streams/pipeline.ts";
import type { BudgetUse } from "./budget-use.ts";
import { RequestStream, type StreamHost } from "./request-stream.ts";
import type { CloseSocket, PermitRpc, RelaySpec, UpstreamFeedback } from "./rpc.ts";
import type { UnansweredCalls } from "./unanswered-calls.ts";

/** What one admitted request holds. A plain call has slots only, and nothing to settle. */
export interface Hold {
  readonly descriptor: Descriptor;
  readonly limitCosts: readonly LimitCost[];
  readonly slots: SlotHold | undefined;
  settlement?: Settlement;
  /** Stops counting the request's tokens and spend as reserved in the tenant's budgets. */
  unreserve?: () => void;
}

/** What a permit needs of the limiter that issued it. */
export interface PermitIssuer extends StreamHost {
  readonly unanswered: UnansweredCalls;
  /** Applies what a request learnt from its upstream to the tenant's next requests. */
  noteFeedback(hold: Hold, feedback: UpstreamFeedback): void;
  /** Takes back the control allowance that a request earned, as it never reached its upstream. */
  noteUnsent(descriptor: Descriptor): void;
  /** Reads how full the budgets among `limitCosts` are. Returns nothing if there are none. */
  readBudgets(descriptor: Descriptor, limitCosts: readonly LimitCost[]): BudgetUse[] | undefined;
}

/** Whether a request is one JSON-RPC call. In a batch, one answer says nothing of the other calls. */
function isSingleRpc({ calls }: Descriptor): boolean {
  return calls.length === 1 && calls[0]?.rpc !== undefined;
}

/** A request's slots and reservation, until it ends. Its stream, if it has one, is a `RequestStream`. */
export class TenantPermit implements PermitRpc {
  readonly #held: Hold;
  readonly #issuer: PermitIssuer;
  #stream: RequestStream | undefined;

  constructor(held: Hold, issuer: PermitIssuer) {
    this.#held = held;
    this.#issuer = issuer;
    const { descriptor, slots } = held;
    if (slots && isSingleRpc(descriptor)) issuer.unanswered.add(descriptor.requestId, slots);
  }

  release(meter: CountMeter): void {
    this.#held.slots?.release(meter);
  }

  relay(body: ReadableStream<Uint8Array>, spec: RelaySpec): ReadableStream<Uint8Array> {
    const { descriptor } = this.#held;
    const onAnswer = (): void => this.#issuer.unanswered.releaseSlots(descriptor.requestId);
    return this.#openStream().relay(body, spec, isSingleRpc(descriptor) ? onAnswer : undefined);
  }

  watchSocket(close: CloseSocket): void {
    this.#openStream().watchSocket(close);
  }

  renew(feedback?: UpstreamFeedback): StreamReport | undefined {
    if (feedback) this.#issuer.noteFeedback(this.#held, feedback);
    return this.#stream?.renew();
  }

  stopRelay(): StreamReport | undefined {
    return this.#stream?.stopRelay();
  }

  settle(used: Amounts, feedback?: UpstreamFeedback): BudgetUse[] | undefined {
    this.#close(used);
    if (used.requests === 0) this.#issuer.noteUnsent(this.#held.descriptor);
    if (feedback) this.#issuer.noteFeedback(this.#held, feedback);
    return this.#issuer.readBudgets(this.#held.descriptor, this.#held.limitCosts);
  }

  [Symbol.dispose](): void {
    const { descriptor, slots } = this.#held;
    if (slots) this.#issuer.unanswered.remove(descriptor.requestId, slots);
    this.#stream?.dispose();
    this.#close({});
  }

  #close(used: Amounts): void {
    this.#held.slots?.release();
    this.#held.unreserve?.();
    this.#held.settlement?.settle(used, this.#issuer.platform.now());
  }

  #openStream(): RequestStream {
    const { descriptor, slots } = this.#held;
    return (this.#stream ??= new RequestStream(descriptor, this.#issuer, () => slots?.release()));
  }
}
