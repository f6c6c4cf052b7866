import { RpcTarget } from "cloudflare:workers";
import type { CountMeter } from "../src/limits/limit.ts";
import type { Amounts, Settlement } from "../src/limits/settlement.ts";
import type { Holding } from "../src/limits/slots.ts";
import type { Facts } from "../src/policy/facts.ts";
import type { StreamReport } from "../src/streams/pipeline.ts";
import type { Relay } from "../src/streams/relay.ts";
import { openRelay } from "../src/tenant/open-relay.ts";
import type { CloseReason, OpenStream, OpenStreams } from "../src/tenant/open-streams.ts";
import type { CloseSocket, Denied, PermitRpc, RelaySpec, UpstreamNews } from "../src/tenant/rpc.ts";
import type { BudgetUse } from "../src/tenant/budget-use.ts";
import type { UnansweredCalls } from "../src/tenant/unanswered-calls.ts";

export interface Holdings {
  readonly facts: Facts;
  readonly slots: Holding | undefined;
  readonly streams: OpenStreams;
  readonly unanswered: UnansweredCalls;
  readonly settlement: Settlement;
  readonly unreserve: () => void;
  /** Why the request would no longer be let in. */
  readonly denial: () => Denied | undefined;
  readonly readBudgets: () => BudgetUse[] | undefined;
  readonly onNews: (news: UpstreamNews) => void;
  /** The request was refunded whole, as it never reached its upstream. */
  readonly onUnsent: () => void;
}

/** A function that came by RPC is lent for the call only, unless it is duplicated. */
type Lent<Callback> = Callback & { dup(): Callback & Disposable };

/** In a batch, one answer says nothing of the other calls. */
function isSingleRpc({ calls }: Facts): boolean {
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
    const { facts, slots, unanswered } = held;
    if (slots && isSingleRpc(facts)) this.#cleanUps.push(unanswered.add(facts.requestId, slots));
  }

  release(meter: CountMeter): void {
    this.#held.slots?.release(meter);
  }

  relay(body: ReadableStream<Uint8Array>, spec: RelaySpec): ReadableStream<Uint8Array> {
    const { facts, unanswered } = this.#held;
    const onAnswer = isSingleRpc(facts)
      ? () => unanswered.releaseSlots(facts.requestId)
      : undefined;
    const relay = (this.#relay = openRelay(body, spec, facts.tenant, onAnswer));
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

  renew(news?: UpstreamNews): StreamReport | undefined {
    if (news) this.#held.onNews(news);
    this.#closeIfDenied();
    return this.#relay?.renew();
  }

  stopRelay(): StreamReport | undefined {
    this.#relay?.close();
    return this.#relay?.report();
  }

  settle(used: Amounts, news?: UpstreamNews): BudgetUse[] | undefined {
    this.#close(used);
    if (used.requests === 0) this.#held.onUnsent();
    if (news) this.#held.onNews(news);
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
      facts: { requestId: id, route, user, key },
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
