import { setTimeout as sleep } from "node:timers/promises";
import { HOLD_PATIENCE_MS, lookUntil, SLOT_PATIENCE_MS } from "../patience.ts";
import { ODOMETER, SPEND_ODOMETER } from "../policy.ts";
import type { Books, ChargeRow, ClientManner, Tenant, UpstreamManner } from "../record.ts";
import type { Client, LimitView } from "./client.ts";
import type { Operator } from "./operator.ts";

const CALLERS = 8;
const PAUSE_MS = 300;
/** A payment buys two or three of the calls that race for it. */
const PAYMENT_CENTS = { min: 2, max: 8 };
const CLIENT_WEIGHTS: Partial<Record<ClientManner, number>> = { well: 6, reset: 3, close: 1 };
/** The provider bills only those that it answers well. */
const UPSTREAM_WEIGHTS: Partial<Record<UpstreamManner, number>> = { well: 18, "429": 1, reset: 1 };

interface ChargePage {
  readonly charges: readonly {
    readonly request_id: string;
    readonly tokens: number;
    readonly spend: number;
    readonly basis: string;
  }[];
  readonly next_cursor?: string;
}

const toNanos = (amount: number): number => Math.round(amount * 1e9);

/** A tenant with prepaid credit. After each payment, more calls race for it than it can buy. */
export class PayingTenant {
  readonly tenant: Tenant;
  readonly #client: Client;
  readonly #operator: Operator;

  constructor(client: Client, operator: Operator) {
    this.tenant = client.tenant;
    this.#client = client;
    this.#operator = operator;
  }

  async playRound(): Promise<void> {
    const { dice } = this.#client;
    await this.#pay(dice.between(PAYMENT_CENTS.min, PAYMENT_CENTS.max) / 100);
    const calls = Array.from({ length: CALLERS }, () =>
      this.#client.call({
        route: "billed",
        isStream: dice.chance(0.6),
        client: dice.weighted(CLIENT_WEIGHTS),
        upstream: dice.weighted(UPSTREAM_WEIGHTS),
      }),
    );
    await Promise.all(calls);
    await sleep(PAUSE_MS);
  }

  /** Reads the limits, the charges and the usage report, once every hold has been settled or should have expired. */
  async closeBooks(): Promise<void> {
    const { limits } = await lookUntil(
      () => this.#read<{ limits: LimitView[] }>("/limits"),
      (it) => it.limits.every(({ held }) => held === 0),
      HOLD_PATIENCE_MS,
    );
    const view = (name: string): LimitView => limits.find((it) => it.name === name) as LimitView;
    const credit = view("credit");
    const { totals } = await this.#read<{ totals: { tokens: number; spend: number } }>("/usage");
    const books: Books = {
      tenant: this.tenant,
      rows: await this.#readCharges(),
      heldNanos: toNanos(credit.held),
      creditNanos: toNanos(credit.limit),
      lostNanos: {
        credit: toNanos(credit.limit - credit.remaining + credit.debt),
        spend: toNanos(SPEND_ODOMETER - view("spend").remaining),
      },
      lostTokens: ODOMETER - view("tokens").remaining,
      reported: { tokens: totals.tokens, nanos: toNanos(totals.spend) },
    };
    this.#client.record.books.push(books);
  }

  /** As a payment's webhook does: until it is answered, and now and then once more. */
  async #pay(amount: number): Promise<void> {
    const { record, dice } = this.#client;
    const key = `payment-${record.payments.length}`;
    record.payments.push({ tenant: this.tenant, nanos: toNanos(amount), atMs: Date.now() });
    for (let sends = dice.between(1, 2); sends > 0; sends--)
      await this.#operator.topUp(this.tenant, amount, key);
  }

  async #readCharges(): Promise<ChargeRow[]> {
    const rows: ChargeRow[] = [];
    for (let query: string | undefined = ""; query !== undefined;) {
      const page: ChargePage = await this.#read(`/charges?limit=200${query}`);
      for (const { request_id: requestId, tokens, spend, basis } of page.charges)
        rows.push({ requestId, tokens, nanos: toNanos(spend), basis });
      query = page.next_cursor && `&cursor=${page.next_cursor}`;
    }
    return rows;
  }

  async #read<Body>(path: string): Promise<Body> {
    const ask = () => this.#client.ask<Body>("GET", path);
    const { status, body } = await lookUntil(ask, (it) => it.status === 200, SLOT_PATIENCE_MS);
    if (status !== 200 || !body) throw new Error(`${this.tenant.name} got ${status} for ${path}`);
    return body;
  }
}
