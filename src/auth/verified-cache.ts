import { setBounded } from "../lib/util/bounded-map.ts";

export const VERIFIED_MAX = 2048;
const VERIFIED_CHARS_MAX = 4096;
/** The longest that a cached credential is trusted after its issuer has withdrawn the key. */
const VERIFIED_MS_MAX = 10_000;

/** Credentials whose signature has lately been checked. Failures are not kept, so strangers cannot fill it. */
export class VerifiedCache<Value> {
  readonly #entries = new Map<string, { value: Value; fromMs: number; untilMs: number }>();

  get(credential: string, nowMs: number): Value | undefined {
    const entry = this.#entries.get(credential);
    return entry && nowMs >= entry.fromMs && nowMs < entry.untilMs ? entry.value : undefined;
  }

  /** When the credential must be checked again. */
  untilMs(credential: string): number {
    return this.#entries.get(credential)?.untilMs ?? 0;
  }

  clear(): void {
    this.#entries.clear();
  }

  set(credential: string, value: Value, nowMs: number, expiresAtMs = Infinity): void {
    if (credential.length > VERIFIED_CHARS_MAX) return;
    const untilMs = Math.min(expiresAtMs, nowMs + VERIFIED_MS_MAX);
    setBounded(this.#entries, credential, { value, fromMs: nowMs, untilMs }, VERIFIED_MAX);
  }
}
