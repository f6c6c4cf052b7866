const FNV_OFFSET = 0xcbf29ce484222325n;
const FNV_PRIME = 0x100000001b3n;

/**
 * A short name for a piece of the policy, which is the same in every isolate: 64-bit FNV-1a of its
 * JSON. Web Crypto has no synchronous hash. This one hides nothing, so keep secrets out of it.
 */
export function fingerprint(value: unknown): string {
  let hash = FNV_OFFSET;
  for (const byte of new TextEncoder().encode(JSON.stringify(value)))
    hash = BigInt.asUintN(64, (hash ^ BigInt(byte)) * FNV_PRIME);
  return hash.toString(36);
}
