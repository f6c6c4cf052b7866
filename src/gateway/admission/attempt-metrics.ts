import type { AttemptRecord } from "../../core/cost/usage-record.ts";
import { MONEY, UPSTREAMS } from "../../core/metrics/catalog.ts";
import { sample } from "../../core/metrics/metric.ts";
import { RETRY_CLASS } from "../../core/scheduler/types.ts";
import { toHeaderValue } from "../../lib/http/head.ts";
import { Refusal } from "../../lib/http/refusal.ts";
import { metrics } from "../../runtime/reporter.ts";
import { forLog } from "../request/pseudonyms.ts";
import type { Scope } from "../request/scope.ts";
import { recordOpen } from "../telemetry/request.ts";
import type { Telemetry } from "../telemetry/telemetry.ts";
import type { CostMeter } from "./cost-meter.ts";
import type { Priced } from "./priced.ts";

const MODEL_CHARS_MAX = 64;

export type Purchase = readonly [upstream: string, model: string, plan: string];

interface Sent {
  readonly costMeter: CostMeter;
  readonly atMs: number;
  /** Whether the request, or its job, had made an attempt before. */
  readonly isRepeat: boolean;
  status?: number;
}

function statusLabel(answer: { status: number }): string {
  if (answer instanceof Refusal)
    return answer.code === "upstream_timeout" ? "timeout" : "unreachable";
  return answer.status === 429 ? "429" : `${Math.floor(answer.status / 100)}xx`;
}

/** Counts an admission's attempts at its upstream. Each arrival ends as shed or as completed. */
export class AttemptMetrics {
  readonly #telemetry: Telemetry;
  readonly #priced: Priced;
  readonly #scope: Scope;
  readonly #upstream: string;
  #className: string;
  #isWaiting = false;
  #sent: Sent | undefined;
  #closeGauge: (() => void) | undefined;

  constructor(telemetry: Telemetry, priced: Priced, scope: Scope) {
    this.#telemetry = telemetry;
    this.#priced = priced;
    this.#scope = scope;
    this.#upstream = priced.target.upstream.name;
    this.#className = priced.trafficClass?.name ?? "";
  }

  /** Counts a request that a cached refusal of the upstream's turned away. */
  shedAtOnce(code: string): void {
    metrics.add(UPSTREAMS.arrivals, [this.#upstream, this.#className]);
    metrics.add(UPSTREAMS.shed, [this.#upstream, this.#className, code]);
  }

  /** Counts an arrival, and keeps the upstream among the busy ones until `close`. */
  arrive(isRetry: boolean): void {
    const classes = this.#priced.target.upstream.capacity?.classes;
    if (isRetry && classes?.some(({ name }) => name === RETRY_CLASS)) this.#className = RETRY_CLASS;
    this.#isWaiting = true;
    this.#closeGauge ??= recordOpen(this.#telemetry, this.#scope, () => [
      sample(UPSTREAMS.active, [this.#upstream], Number(this.#sent !== undefined)),
    ]);
    metrics.add(UPSTREAMS.arrivals, [this.#upstream, this.#className]);
  }

  shed(code: string): void {
    if (this.#isWaiting) metrics.add(UPSTREAMS.shed, [this.#upstream, this.#className, code]);
    this.#isWaiting = false;
  }

  send(costMeter: CostMeter, waitedMs: number, earlierAttempts: number, isRetry: boolean): void {
    const { target, operation } = this.#priced;
    const isRepeat = earlierAttempts + (operation.earlierJobAttempts ?? 0) > 0;
    this.#isWaiting = false;
    this.#sent = { costMeter, atMs: Date.now(), isRepeat };
    if (isRetry) metrics.add(UPSTREAMS.retries, [this.#upstream]);
    if (target.upstream.capacity)
      metrics.observe(UPSTREAMS.waitSeconds, [this.#upstream, this.#className], waitedMs / 1000);
  }

  answer(answer: { status: number }): void {
    if (!this.#sent) return;
    const upstreamMs = Date.now() - this.#sent.atMs;
    this.#scope.addToLog({ upstream_ms: upstreamMs });
    metrics.add(UPSTREAMS.answers, [this.#upstream, statusLabel(answer)]);
    if (answer instanceof Refusal) return;
    this.#sent.status = answer.status;
    metrics.observe(UPSTREAMS.firstByteSeconds, [this.#upstream], upstreamMs / 1000);
  }

  complete(attempt: AttemptRecord): void {
    metrics.add(UPSTREAMS.completions, [this.#upstream, this.#className]);
    if (this.#sent && this.#priced.quote.terms) this.#countMoney(this.#sent, attempt);
    this.#sent = undefined;
  }

  /** Counts an attempt that its caller makes after the request. Its money is counted when it is settled. */
  keep(waitedMs: number, costMeter: CostMeter): void {
    this.send(costMeter, waitedMs, 0, false);
    metrics.add(UPSTREAMS.completions, [this.#upstream, this.#className]);
    this.#sent = undefined;
  }

  /** The labels under which a call to `model` counts in the metrics of money. */
  purchaseOf(model: string | undefined): Purchase {
    const { plan, operation } = this.#priced;
    const label = toHeaderValue(forLog(operation.description, model) ?? "");
    return [this.#upstream, label.slice(0, MODEL_CHARS_MAX), plan?.name ?? ""];
  }

  close(attempts: number): void {
    const { interruption } = this.#scope;
    // When the client leaves, the log line is written at once, before `deliver` could add these.
    if (interruption && this.#priced.operation.mode !== "job-submit")
      this.#scope.addToLog({ upstream: this.#upstream, attempts });
    this.shed(interruption ?? "client_left");
    this.#closeGauge?.();
  }

  /** Counts what the provider bills, which is every attempt, though the tenant pays for the last alone. */
  #countMoney({ costMeter, isRepeat, status = Infinity }: Sent, attempt: AttemptRecord): void {
    const { tokens = 0, spend = 0 } = attempt.cost;
    const purchase = this.purchaseOf(attempt.model);
    metrics.add(MONEY.tokens, purchase, tokens);
    metrics.add(MONEY.spend, purchase, spend);

    const isWhole = this.#scope.outcome === "ok" && status < 300;
    const waste = isWhole ? (costMeter.isEmpty ? "empty" : undefined) : "unfinished";
    if (!waste) metrics.add(MONEY.results, purchase);
    const cause = isRepeat ? "retry" : waste;
    if (!cause) return;
    metrics.add(MONEY.overheadTokens, [this.#upstream, cause], tokens);
    metrics.add(MONEY.overheadSpend, [this.#upstream, cause], spend);
  }
}
