export type Random = () => number;

const MODULUS = 2 ** 31 - 1;
const MULTIPLIER = 48_271;

/** A Lehmer generator: numbers above 0 and below 1, the same for the same seed. */
export function seededRandom(seed: number): Random {
  let state = 1 + ((seed * 1_000_003) % (MODULUS - 1));
  return () => (state = (state * MULTIPLIER) % MODULUS) / MODULUS;
}
