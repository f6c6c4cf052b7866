import { seededRandom } from "../simulation/random.ts";

export interface Target {
  /** Valid inputs to start from. */
  readonly seeds: readonly string[];
  /** What the fuzzer may put in, beside the seeds' own words. */
  readonly words: readonly string[];
  /** Throws if the gateway mishandles the input. The same input always gives the same result. */
  check(input: Buffer): void;
}

/** An input's first byte chooses among the variants of a target, and the rest is what is parsed. */
export function select<Variant>(input: Buffer, variants: readonly Variant[]): [Variant, Buffer] {
  const index = ((input[0] ?? 0) % 16) % variants.length;
  return [variants[index] as Variant, input.subarray(1)];
}

const CHUNKS_WANTED = 200;

/** The bytes in chunks of mixed sizes, empty ones included. Each is a copy, as from a socket. */
export function cut(bytes: Uint8Array): Uint8Array[] {
  const random = seededRandom(bytes.reduce((sum, byte) => sum + byte, 0));
  const lengthMax = 2 + random() * 12 + bytes.length / CHUNKS_WANTED;
  const chunks: Uint8Array[] = [];
  for (let at = 0; at < bytes.length;) {
    chunks.push(new Uint8Array(bytes.subarray(at, (at += Math.floor(random() * lengthMax)))));
  }
  return chunks;
}
