import { MONEY, UPSTREAMS } from "../../core/metrics/catalog.ts";
import { sample } from "../../core/metrics/metric.ts";
import { RETRY_CLASS } from "../../core/scheduler/types.ts";
import { toHeaderValue } from "../../lib/http/head.ts";
import { Refusal } from "../../lib/http/refusal.ts";
import { metrics } from "../../runtime/reporter.ts";
import { forLog } from "../request/pseudonyms.ts";
import { recordOpen } from "../telemetry/request.ts";
import type { CostMeter } from "./bill.ts";
import type { Order } from "./order.ts";

const MODEL_CHARS_MAX = 64;

type Stage =
  | { readonly name: "between" | "waiting" }
  | {
      readonly name: "sent";
      readonly costMeter: CostMeter;
      readonly sentAtMs: number;
      readonly isRepeat: boolean;
      status?: number;
    };

function statusLabel(answer: Response | Refusal): string {
  if (answer instanceof Refusal)
    return answer.code === "upstream_timeout" ? "timeout" : "unreachable";
  return answer.status === 429 ? "429" : `${Math.floor(answer.status / 100)}xx`;
}

/** Counts a leg's attempts at their upstream. Each arrival ends as shed or as completed. */
export class AttemptMetrics {
  readonly #order: Order;
  readonly #upstream: string;
  #className: string;
  #stage: Stage = { name: "between" };
  #leaveCensus: (() => void) | undefined;

  constructor(order: Order) {
    this.#order = order;
    this.#upstream = order.choice.upstream.name;
    this.#className = order.trafficClass?.name ?? "";
  }

  /** Keeps the upstream among the busy ones, for as long as the leg waits or runs. */
  open(): void {
    this.#leaveCensus = recordOpen(this.#order.exchange, () => [
      sample(UPSTREAMS.active, [this.#upstream], Number(this.#stage.name === "sent")),
    ]);
  }

  arrive(isRetry: boolean): void {
    const classes = this.#order.choice.upstream.capacity?.classes;
    if (isRetry && classes?.some(({ name }) => name === RETRY_CLASS)) this.#className = RETRY_CLASS;
    this.#stage = { name: "waiting" };
    metrics.add(UPSTREAMS.arrivals, [this.#upstream, this.#className]);
  }

  shed(code: string): void {
    if (this.#stage.name !== "waiting") return;
    this.#stage = { name: "between" };
    metrics.add(UPSTREAMS.shed, [this.#upstream, this.#className, code]);
  }

  send(costMeter: CostMeter, waitedMs: number, isRetry: boolean): void {
    const { exchange, choice, earlierJobAttempts = 0 } = this.#order;
    const isRepeat = exchange.attempts + earlierJobAttempts > 0;
    this.#stage = { name: "sent", costMeter, sentAtMs: Date.now(), isRepeat };
    if (isRetry) metrics.add(UPSTREAMS.retries, [this.#upstream]);
    if (choice.upstream.capacity)
      metrics.observe(UPSTREAMS.waitSeconds, [this.#upstream, this.#className], waitedMs / 1000);
  }

  answer(answer: Response | Refusal): void {
    const stage = this.#stage;
    if (stage.name !== "sent") return;
    const upstreamMs = Date.now() - stage.sentAtMs;
    this.#order.exchange.note({ upstream_ms: upstreamMs });
    metrics.add(UPSTREAMS.answers, [this.#upstream, statusLabel(answer)]);
    if (answer instanceof Refusal) return;
    stage.status = answer.status;
    metrics.observe(UPSTREAMS.firstByteSeconds, [this.#upstream], upstreamMs / 1000);
  }

  complete(): void {
    const stage = this.#stage;
    if (stage.name !== "sent") return;
    this.#stage = { name: "between" };
    metrics.add(UPSTREAMS.completions, [this.#upstream, this.#className]);
    if (this.#order.quoted.terms) this.#countMoney(stage);
  }

  close(): void {
    const { exchange } = this.#order;
    // The line of a caller who has left is written before the passage can say this.
    if (exchange.interruption)
      exchange.note({ upstream: this.#upstream, attempts: exchange.attempts });
    this.shed(exchange.interruption ?? "client_left");
    this.complete();
    this.#leaveCensus?.();
  }

  /** The provider bills every attempt, though the tenant pays for the last alone. */
  #countMoney({ costMeter, isRepeat, status = Infinity }: Stage & { name: "sent" }): void {
    const { exchange, quoted, plan } = this.#order;
    const { tokens = 0, spend = 0 } = costMeter.cost();
    const model = toHeaderValue(forLog(exchange, quoted.calls[0]?.model) ?? "").slice(
      0,
      MODEL_CHARS_MAX,
    );
    const purchase = [this.#upstream, model, plan?.name ?? ""] as const;
    metrics.add(MONEY.tokens, purchase, tokens);
    metrics.add(MONEY.spend, purchase, spend);

    const isWhole = exchange.outcome === "ok" && status < 300;
    const fault = isWhole ? (costMeter.isEmpty ? "empty" : undefined) : "unfinished";
    if (!fault) metrics.add(MONEY.results, purchase);
    const cause = isRepeat ? "retry" : fault;
    if (!cause) return;
    metrics.add(MONEY.overheadTokens, [this.#upstream, cause], tokens);
    metrics.add(MONEY.overheadSpend, [this.#upstream, cause], spend);
  }
}
