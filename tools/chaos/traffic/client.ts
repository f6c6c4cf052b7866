import { once } from "node:events";
import { request, type IncomingMessage } from "node:http";
import { text } from "node:stream/consumers";
import { SignJWT } from "jose";
import type { Dice } from "../dice.ts";
import type { Gateway } from "../gateway.ts";
import { lookUntil, OVERDUE_MS, SLOT_PATIENCE_MS } from "../patience.ts";
import { SECRETS } from "../policy.ts";
import type { Call, RunRecord, Tenant } from "../record.ts";
import { dial } from "../sockets/dial.ts";
import { agent, perform } from "./wire.ts";

export const USERS = ["ann", "bob"] as const;

export interface Stage {
  readonly gateway: Gateway;
  readonly record: RunRecord;
}

export interface Reply<Body> {
  /** 0 if no whole answer came. */
  readonly status: number;
  readonly body?: Body;
}

export interface LimitView {
  readonly name: string;
  readonly limit: number;
  readonly remaining: number;
  readonly held: number;
  readonly debt: number;
}

export type Wish = Pick<Call, "route"> &
  Partial<
    Pick<
      Call,
      "user" | "isStream" | "client" | "upstream" | "key" | "original" | "apiKey" | "isolate"
    >
  > & {
    /** For a client that stops reading a flood: waits for the tenant's slots, and counts those still held. */
    readonly untilRest?: () => Promise<number>;
  };

/** The gateway alone must end the call, while its client reads nothing. */
async function stall(call: Call, untilRest: Wish["untilRest"]): Promise<void> {
  const slotsHeld = (await untilRest?.()) ?? NaN;
  const isClosed = (): boolean => call.visits.every((visit) => visit.isClosed);
  const patienceMs = slotsHeld === 0 ? SLOT_PATIENCE_MS : 0;
  call.stall = { slotsHeld, isUpstreamClosed: await lookUntil(isClosed, Boolean, patienceMs) };
}

/** Calls one of the gateway's own routes. */
export async function ask<Body>(
  gateway: Gateway,
  token: string,
  method: string,
  path: string,
  json?: object,
  extraHeaders?: Record<string, string>,
): Promise<Reply<Body>> {
  const url = `${await gateway.url()}/_sluice${path}`;
  const headers = { ...extraHeaders, authorization: `Bearer ${token}` };
  const outgoing = request(url, {
    method,
    headers,
    agent,
    signal: AbortSignal.timeout(OVERDUE_MS),
  });
  outgoing.on("error", () => {}).end(json && JSON.stringify(json));
  try {
    const [incoming] = (await once(outgoing, "response")) as [IncomingMessage];
    const body = await text(incoming);
    const status = incoming.statusCode ?? 0;
    return body.startsWith("{") ? { status, body: JSON.parse(body) as Body } : { status };
  } catch {
    return { status: 0 };
  }
}

/** One tenant's way to the gateway. Every call that it makes is in the record. */
export class Client {
  readonly tenant: Tenant;
  readonly dice: Dice;
  readonly record: RunRecord;
  readonly #gateway: Gateway;
  readonly #tokens = new Map<string, Promise<string>>();

  constructor({ gateway, record }: Stage, tenant: Tenant, dice: Dice) {
    this.tenant = tenant;
    this.dice = dice;
    this.record = record;
    this.#gateway = gateway;
  }

  async call({ untilRest, ...wish }: Wish, seed: number = this.dice.seed()): Promise<Call> {
    const user = wish.apiKey?.user ?? wish.user ?? USERS[0];
    const token = wish.apiKey?.secret ?? (await this.#tokenOf(user));
    const isolate = wish.isolate ?? this.#gateway.nextIsolate();
    const url = await this.#gateway.url(isolate);
    const call: Call = {
      isStream: false,
      client: "well",
      upstream: "well",
      ...wish,
      id: this.record.calls.length,
      tenant: this.tenant,
      user,
      isolate,
      seed,
      visits: [],
      sentAtMs: Infinity,
      endedAtMs: Infinity,
    };
    this.record.calls.push(call);
    let stalled: Promise<void> | undefined;
    const stayPaused = (): Promise<void> => (stalled = stall(call, untilRest));
    await (call.route === "socket" ? dial : perform)(call, { url, token, stayPaused });
    await stalled;
    return call;
  }

  async ask<Body>(method: string, path: string, json?: object): Promise<Reply<Body>> {
    return ask(this.#gateway, await this.#tokenOf(USERS[0]), method, `/v1${path}`, json);
  }

  #tokenOf(user: string): Promise<string> {
    const { name, role, algorithm } = this.tenant;
    // A quiet tenant has the busy ones' plan, so whatever is wrongly shared by plan reaches it.
    const hasOwnPlan = role === "keyed" || role === "paying";
    const plan = hasOwnPlan
      ? role
      : `${role === "lone" || role === "hot" ? role : "busy"}-${algorithm}`;
    const token =
      this.#tokens.get(user) ??
      new SignJWT({ tenant_id: name, sub: user, plan, scope: "sluice:manage" })
        .setProtectedHeader({ alg: "HS256" })
        .setExpirationTime("30d")
        .sign(Buffer.from(SECRETS.JWT_SECRET));
    this.#tokens.set(user, token);
    return token;
  }
}
