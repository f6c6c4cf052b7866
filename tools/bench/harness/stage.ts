import { VERIFIED_MAX } from "../../../src/auth/verified-cache.ts";
import { ANSWERS, sendOne, type Traffic } from "./load.ts";
import { setUp, type Setup } from "./policy.ts";
import { startPlainUpstream, type PlainUpstream } from "./upstream.ts";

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

  async admitted(url: string, tenant = "steady"): Promise<Traffic> {
    const token = await this.setup.sign({ tenant, plan: "roomy" });
    return { url, nextToken: () => token, expected: ANSWERS.admitted, upstream: this.upstream };
  }

  /** More tokens in turn than the gateway remembers, so that it verifies each as the peer does. */
  async admittedAnew(url: string): Promise<Traffic> {
    const users = Array.from({ length: 2 * VERIFIED_MAX }, (_, at) => `user-${at}`);
    const tokens = await Promise.all(
      users.map((user) => this.setup.sign({ tenant: "crowd", plan: "roomy", user })),
    );
    let turn = 0;
    return { ...(await this.admitted(url)), nextToken: () => tokens[turn++ % tokens.length] ?? "" };
  }

  /** Asks for no rate-limit fields. Hono drops the peer's when a handler returns a fetched response. */
  async proxied(url: string, tenant?: string): Promise<Traffic> {
    return { ...(await this.admitted(url, tenant)), expected: ANSWERS.proxied };
  }

  /** Spends the one request that the tenant's plan allows. */
  async refused(url: string): Promise<Traffic> {
    const token = await this.setup.sign({ tenant: "flood", plan: "spent" });
    const traffic = { ...(await this.proxied(url)), nextToken: () => token };
    await sendOne(traffic);
    return { ...traffic, expected: ANSWERS.refused };
  }
}
