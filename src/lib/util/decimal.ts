/**
 * Writes an amount as a rate in the policy takes it: without an exponent, and never with exactly
 * three decimals, which could be read as thousands.
 */
export function decimalText(amount: number): string {
  return amount
    .toFixed(9)
    .replace(/\.?0+$/, "")
    .replace(/\.\d{3}$/, "$&0");
}
