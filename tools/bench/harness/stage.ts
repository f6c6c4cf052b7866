import { VERIFIED_MAX } from "../../../src/auth/verified-cache.ts";
import type { Call } from "./client.ts";
import { ANSWERS, sendOne, type Traffic } from "./load.ts";
import { setUp, type Setup } from "./policy.ts";
import { startPlainUpstream, type PlainUpstream } from "./upstream.ts";

export const SHAPES = ["get", "posts", "jwts"] as const;
export type Shape = (typeof SHAPES)[number];

interface Pattern {
  readonly title: string;
  /** They take turns, each with a token of their own. */
  readonly users: number;
  readonly call: (token: string, serial: number) => Call;
}

const getItems = (token: string): Call => ({ path: "/items", token });

export const PATTERNS: Record<Shape, Pattern> = {
  get: { title: "One GET", users: 1, call: getItems },
  posts: {
    title: "Varied POSTs",
    users: 20,
    call: (token, serial) => ({
      path: `/orders/${serial}/items?cart=${serial % 997}`,
      token,
      json: `{"order":${serial},"sku":"A-${serial % 89}","quantity":2,"note":"Leave it at the door"}`,
    }),
  },
  // More tokens than the gateway remembers, so that it verifies each as the peer does.
  jwts: { title: "Ever-new JWTs", users: 2 * VERIFIED_MAX, call: getItems },
};

/** A plain upstream, and the kinds of traffic that reach it through the Worker at `url`. */
export class Stage {
  readonly upstream: PlainUpstream;
  readonly setup: Setup;

  static async start(): Promise<Stage> {
    return new Stage(await startPlainUpstream());
  }

  private constructor(upstream: PlainUpstream) {
    this.upstream = upstream;
    this.setup = setUp(upstream.url);
  }

  /** A tenant's calls, which are expected to be proxied. */
  async traffic(url: string, shape: Shape, tenant: string, plan: string): Promise<Traffic> {
    const { users, call } = PATTERNS[shape];
    const tokens = await Promise.all(
      Array.from({ length: users }, (_, at) =>
        this.setup.sign({ tenant, plan, user: `user-${at}` }),
      ),
    );
    let serial = 0;
    const nextCall = (): Call => call(tokens[++serial % users] ?? "", serial);
    return { url, nextCall, expected: ANSWERS.proxied, upstream: this.upstream };
  }

  /** Asks for no rate-limit fields. Hono drops the peer's when a handler returns a fetched response. */
  proxied(url: string, shape: Shape = "get", tenant = `steady-${shape}`): Promise<Traffic> {
    return this.traffic(url, shape, tenant, "roomy");
  }

  async admitted(url: string, shape?: Shape): Promise<Traffic> {
    return { ...(await this.proxied(url, shape)), expected: ANSWERS.admitted };
  }

  /** Spends the one request that the tenant's plan allows. */
  async refused(url: string, shape: Shape = "get"): Promise<Traffic> {
    const traffic = await this.traffic(url, shape, `flood-${shape}`, "spent");
    await sendOne(traffic);
    return { ...traffic, expected: ANSWERS.refused };
  }
}
