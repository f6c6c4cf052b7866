import type { Descriptor } from "../../core/limits/descriptor.ts";
import type { KeepTerms } from "../../core/limits/hold.ts";
import type { LeaseAsk, LeaseEnd } from "../../core/limits/lease.ts";
import type { CountMeter, LimitCost } from "../../core/limits/limit.ts";
import type { Amounts, Settlement } from "../../core/limits/settlement.ts";
import type { SlotHold } from "../../core/limits/slots.ts";
import type { StreamReport } from "../../core/streams/pipeline.ts";
import type { UsageBatch } from "../usage/rpc.ts";
import type { BudgetUse } from "./budget-use.ts";
import type { CloseReason } from "./open-streams.ts";
import type { MadeIds } from "./provider-ids.ts";
import { RequestStream, type StreamHost } from "./request-stream.ts";
import type {
  CloseSocket,
  Denied,
  HoldSettlement,
  Leased,
  LimitWatcher,
  MessagesDecided,
  Parkable,
  PermitRpc,
  RelaySpec,
  UpstreamFeedback,
  WatchedStream,
} from "./rpc.ts";
import type { SocketMessages } from "./socket-messages.ts";
import type { TenantStores } from "./stores.ts";
import type { RequestSlots } from "./request-slots.ts";

/** How long the permit of a parked call waits to be confirmed. */
export const CONFIRM_MS_MAX = 2000;

/** What dies with an admitted request: its slots, and the charges that may yet be refunded. */
export interface Permitted {
  readonly descriptor: Descriptor;
  readonly limitCosts: readonly LimitCost[];
  readonly slots: SlotHold | undefined;
  readonly settlement: Settlement | undefined;
  /** Set for a WebSocket. */
  readonly messages?: SocketMessages;
}

/** What a permit needs of the limiter that issued it. */
export interface PermitIssuer extends StreamHost {
  readonly stores: TenantStores;
  readonly requestSlots: RequestSlots;
  settleHold(settlement: HoldSettlement): void;
  /** Applies what a request learnt from its upstream to the tenant's next requests. */
  noteFeedback(permitted: Permitted, feedback: UpstreamFeedback): void;
  /** Takes back the control allowance that a request earned, as it never reached its upstream. */
  noteUnsent(descriptor: Descriptor): void;
  /** Reads how full the budgets among `limitCosts` are. Returns nothing if there are none. */
  readBudgets(descriptor: Descriptor, limitCosts: readonly LimitCost[]): BudgetUse[] | undefined;
}

/** Whether a request is one JSON-RPC call. In a batch, one answer says nothing of the other calls. */
function isSingleRpc({ calls }: Descriptor): boolean {
  return calls.length === 1 && calls[0]?.rpc !== undefined;
}

/** A request's slots and refunds, until it ends. Its stream, if it has one, is a `RequestStream`. */
export class TenantPermit implements PermitRpc {
  readonly #permitted: Permitted;
  readonly #issuer: PermitIssuer;
  #stream: RequestStream | undefined;
  #confirmation: "awaited" | "given" | "missed" = "awaited";

  constructor(permitted: Permitted, issuer: PermitIssuer) {
    this.#permitted = permitted;
    this.#issuer = issuer;
    const { descriptor, slots } = permitted;
    if (slots) issuer.requestSlots.add(descriptor.requestId, slots);
  }

  confirm(): boolean {
    if (this.#confirmation === "awaited") this.#confirmation = "given";
    return this.#confirmation === "given";
  }

  /** The runtime disposes only of a permit that it has sent, and a parked call's Worker may be gone by then. */
  async lapseUnlessConfirmed(): Promise<void> {
    await this.#issuer.platform.sleep(CONFIRM_MS_MAX);
    if (this.#confirmation === "given") return;
    this.#confirmation = "missed";
    this[Symbol.dispose]();
  }

  release(meter: CountMeter): void {
    this.#permitted.slots?.release(meter);
  }

  keep(terms: KeepTerms): void {
    const { stores, platform } = this.#issuer;
    stores.holds.keep(terms, this.#permitted.slots, platform.now());
  }

  relay(body: ReadableStream<Uint8Array>, spec: RelaySpec): ReadableStream<Uint8Array> {
    const { descriptor } = this.#permitted;
    // An MCP client sends its next message once it has an answer, before that answer's stream has closed.
    const onAnswer = (): void => this.#issuer.requestSlots.release(descriptor.requestId);
    return this.#openStream().relay(body, spec, isSingleRpc(descriptor) ? onAnswer : undefined);
  }

  watchSocket(close: CloseSocket, watcher?: LimitWatcher): void {
    const { messages } = this.#permitted;
    this.#openStream().watchSocket(close, watcher, () => messages?.isLimited ?? false);
  }

  admitMessages(count: number): Parkable<MessagesDecided | Denied> {
    return this.#messages.admit(count);
  }

  leaseMessages(ask: LeaseAsk): Leased {
    return this.#messages.lease(ask);
  }

  endLease(end: LeaseEnd): void {
    this.#issuer.stores.leases.end(end);
  }

  watchStream(stream: WatchedStream): CloseReason | undefined {
    return this.#openStream().watchStream(stream);
  }

  noteIds(made: MadeIds, isComplete: boolean): void {
    this.#openStream().noteIds(made, isComplete);
  }

  renew(feedback?: UpstreamFeedback): StreamReport | undefined {
    if (feedback) this.#issuer.noteFeedback(this.#permitted, feedback);
    return this.#stream?.renew();
  }

  stopRelay(): StreamReport | undefined {
    return this.#stream?.stopRelay();
  }

  settle(
    used: Amounts,
    feedback?: UpstreamFeedback,
    hold?: HoldSettlement,
  ): BudgetUse[] | undefined {
    if (hold) this.#issuer.settleHold(hold);
    this.#close(used);
    if (used.requests === 0) this.#issuer.noteUnsent(this.#permitted.descriptor);
    if (feedback) this.#issuer.noteFeedback(this.#permitted, feedback);
    return this.#issuer.readBudgets(this.#permitted.descriptor, this.#permitted.limitCosts);
  }

  recordUsage(batch: UsageBatch): Promise<void> {
    // The slots must not wait for the write, as the caller's next request may be on its way.
    this.#close({});
    return this.#issuer.stores.recordUsage(batch);
  }

  [Symbol.dispose](): void {
    const { descriptor, slots } = this.#permitted;
    if (slots) this.#issuer.requestSlots.remove(descriptor.requestId, slots);
    this.#stream?.dispose();
    this.#permitted.messages?.dispose();
    this.#close({});
  }

  get #messages(): SocketMessages {
    if (!this.#permitted.messages) throw new Error("The permit is not a WebSocket's");
    return this.#permitted.messages;
  }

  #close(used: Amounts): void {
    this.#permitted.slots?.release();
    this.#permitted.settlement?.settle(used, this.#issuer.platform.now());
  }

  #openStream(): RequestStream {
    const { descriptor, slots } = this.#permitted;
    return (this.#stream ??= new RequestStream(descriptor, this.#issuer, () => slots?.release()));
  }
}
