import type { JSX } from "preact";
import { formatExactMoney } from "../format.ts";

/** An amount with every digit. In a column, the decimal points line up. */
export function Spend({ amount }: { amount: number }): JSX.Element {
  const [whole, fraction] = formatExactMoney(amount).split(".");
  return (
    <>
      {whole}.<span class="fraction">{fraction}</span>
    </>
  );
}
