import { RpcTarget } from "cloudflare:workers";
import type { Descriptor } from "../src/core/limits/descriptor.ts";
import type { CountMeter } from "../src/core/limits/limit.ts";
import type { Amounts, Settlement } from "../src/core/limits/settlement.ts";
import type { SlotHold } from "../src/core/limits/slots.ts";
import type { StreamReport } from "../src/core/streams/pipeline.ts";
import type { Relay } from "../src/core/streams/relay.ts";
import type { BudgetUse } from "../src/state/tenant/budget-use.ts";
import { openRelay } from "../src/state/tenant/open-relay.ts";
import type { CloseReason, OpenStream, OpenStreams } from "../src/state/tenant/open-streams.ts";
import type {
  CloseSocket,
  Denied,
  PermitRpc,
  RelaySpec,
  UpstreamFeedback,
} from "../src/state/tenant/rpc.ts";
import type { UnansweredCalls } from "../src/state/tenant/unanswered-calls.ts";

export interface Holdings {
  readonly descriptor: Descriptor;
  readonly slots: SlotHold | undefined;
  readonly streams: OpenStreams;
  readonly unanswered: UnansweredCalls;
  readonly settlement: Settlement;
  readonly unreserve: () => void;
  /** Why the request would no longer be let in. */
  readonly denial: () => Denied | undefined;
  readonly readBudgets: () => BudgetUse[] | undefined;
  readonly onFeedback: (feedback: UpstreamFeedback) => void;
  /** The request was refunded whole, as it never reached its upstream. */
  readonly onUnsent: () => void;
}

/** A function that came by RPC is lent for the call only, unless it is duplicated. */
type Lent<Callback> = Callback & { dup(): Callback & Disposable };

/** In a batch, one answer says nothing of the other calls. */
function isSingleRpc({ calls }: Descriptor): boolean {
  return calls.length === 1 && calls[0]?.rpc !== undefined;
}

export class Permit extends RpcTarget implements PermitRpc {
  readonly #held: Holdings;
  readonly #cleanUps: (() => void)[] = [];
  #relay: Relay | undefined;
  #stream: OpenStream | undefined;

  constructor(held: Holdings) {
    super();
    this.#held = held;
    const { descriptor, slots, unanswered } = held;
    if (slots && isSingleRpc(descriptor))
      this.#cleanUps.push(unanswered.add(descriptor.requestId, slots));
  }

  release(meter: CountMeter): void {
    this.#held.slots?.release(meter);
  }

  relay(body: ReadableStream<Uint8Array>, spec: RelaySpec): ReadableStream<Uint8Array> {
    const { descriptor, unanswered } = this.#held;
    const onAnswer = isSingleRpc(descriptor)
      ? () => unanswered.releaseSlots(descriptor.requestId)
      : undefined;
    const relay = (this.#relay = openRelay(body, spec, descriptor.tenant, onAnswer));
    this.#cleanUps.push(() => relay.close());
    this.#list(
      spec.format,
      () => relay.figures(),
      (reason) => relay.fail(reason),
    );
    return relay.frames;
  }

  watchSocket(close: CloseSocket): void {
    const kept = (close as Lent<CloseSocket>).dup();
    this.#cleanUps.push(() => kept[Symbol.dispose]());
    this.#list(
      "websocket",
      () => ({}),
      (reason) => void Promise.resolve(kept(reason)).catch(() => {}),
    );
  }

  renew(feedback?: UpstreamFeedback): StreamReport | undefined {
    if (feedback) this.#held.onFeedback(feedback);
    this.#closeIfDenied();
    return this.#relay?.renew();
  }

  stopRelay(): StreamReport | undefined {
    this.#relay?.close();
    return this.#relay?.report();
  }

  settle(used: Amounts, feedback?: UpstreamFeedback): BudgetUse[] | undefined {
    this.#close(used);
    if (used.requests === 0) this.#held.onUnsent();
    if (feedback) this.#held.onFeedback(feedback);
    return this.#held.readBudgets();
  }

  [Symbol.dispose](): void {
    for (const cleanUp of this.#cleanUps.splice(0)) cleanUp();
    this.#close({});
  }

  #close(used: Amounts): void {
    this.#held.slots?.release();
    this.#held.unreserve();
    this.#held.settlement.settle(used, Date.now());
  }

  #list(kind: OpenStream["kind"], figures: OpenStream["figures"], end: OpenStream["close"]): void {
    const {
      descriptor: { requestId: id, route, user, key },
      streams,
      slots,
    } = this.#held;
    const close = (reason: CloseReason): void => {
      // A client that has stopped reading will not hear of it for a while.
      slots?.release();
      end(reason);
    };
    this.#stream = { id, kind, route, user, key, openedAtMs: Date.now(), figures, close };
    this.#cleanUps.push(streams.add(this.#stream));
    this.#closeIfDenied();
  }

  /** A key may expire, or have been revoked while the upstream was still preparing its answer. */
  #closeIfDenied(): void {
    const denial = this.#stream && this.#held.denial();
    if (denial)
      this.#held.streams.close(
        denial.code === "suspended" ? "suspended" : "revoked",
        (it) => it === this.#stream,
      );
  }
}
