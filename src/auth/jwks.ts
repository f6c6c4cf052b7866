import { createLocalJWKSet, errors, type JSONWebKeySet, type JWSHeaderParameters } from "jose";
import { describeError } from "../lib/http/refusal.ts";
import { sleep } from "../lib/util/sleep.ts";

export const KEYS_FRESH_MS = 10 * 60_000;
export const REFETCH_INTERVAL_MS = 5000;
const FETCH_TIMEOUT_MS = 3000;
const POLL_MS = 10;

export class KeysUnavailable extends Error {}

export interface JwksPorts {
  fetch(url: string, init: RequestInit): Promise<Response>;
  nowMs(): number;
  onFailure(cause: string): void;
  /** Called when the keys have been fetched anew, and some may be gone. */
  onKeys?(): void;
}

/**
 * An issuer's public keys: cached, refetched at a bounded rate, and kept through an outage.
 *
 * jose's remote set forgets its keys when they age, and lets every unknown `kid` that arrives
 * during a fetch start another.
 */
export class Jwks {
  readonly #url: string;
  readonly #ports: JwksPorts;
  #keys: ReturnType<typeof createLocalJWKSet> | undefined;
  #fetchedAtMs = -Infinity;
  #attemptedAtMs = -Infinity;
  #hasAttemptEnded = true;

  constructor(url: string, ports: JwksPorts) {
    this.#url = url;
    this.#ports = ports;
  }

  async keyFor(header: JWSHeaderParameters): Promise<CryptoKey> {
    const isStale = this.#ports.nowMs() - this.#fetchedAtMs > KEYS_FRESH_MS;
    if (!this.#keys || (isStale && !this.#isFetching)) await this.#refresh();
    try {
      return await this.#lookUp(header);
    } catch (error) {
      if (!(error instanceof errors.JWKSNoMatchingKey)) throw error;
      await this.#refresh();
      return this.#lookUp(header);
    }
  }

  /**
   * Whether a fetch is under way, up to its timeout. A request that is cancelled during its fetch
   * never says that the fetch has ended.
   */
  get #isFetching(): boolean {
    return !this.#hasAttemptEnded && this.#ports.nowMs() - this.#attemptedAtMs < FETCH_TIMEOUT_MS;
  }

  #lookUp(header: JWSHeaderParameters): Promise<CryptoKey> {
    if (!this.#keys) throw new KeysUnavailable();
    return this.#keys(header);
  }

  async #refresh(): Promise<void> {
    if (this.#ports.nowMs() - this.#attemptedAtMs < REFETCH_INTERVAL_MS) {
      // Another request's promise would die with that request, so watch for its result instead.
      while (this.#isFetching) {
        await sleep(POLL_MS);
      }
      return;
    }

    this.#attemptedAtMs = this.#ports.nowMs();
    this.#hasAttemptEnded = false;
    try {
      const signal = AbortSignal.timeout(FETCH_TIMEOUT_MS);
      const response = await this.#ports.fetch(this.#url, { signal });
      if (!response.ok) throw new Error(`The key server answered ${response.status}`);
      this.#keys = createLocalJWKSet(await response.json<JSONWebKeySet>());
      this.#fetchedAtMs = this.#ports.nowMs();
      this.#ports.onKeys?.();
    } catch (error) {
      this.#ports.onFailure(describeError(error));
    } finally {
      this.#hasAttemptEnded = true;
    }
  }
}
