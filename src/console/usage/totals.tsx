import type { JSX } from "preact";
import type { Counts } from "../api/types.ts";
import { formatMoney, formatNumber, formatShare } from "../format.ts";

export function Totals({ counts }: { counts: Counts }): JSX.Element {
  const { requests, admitted, refused, tokens, spend } = counts;
  // The first two are also the chart's legend.
  const figures = [
    { title: "Admitted", figure: formatNumber(admitted), look: "swatch accent" },
    { title: "Refused", figure: formatNumber(refused), look: "swatch bad" },
    { title: "Share refused", figure: formatShare(refused, requests) },
    { title: "Tokens", figure: formatNumber(tokens) },
    { title: "Spend", figure: formatMoney(spend) },
  ];
  return (
    <dl class="totals">
      {figures.map(({ title, figure, look }) => (
        <div key={title}>
          <dt class={look}>{title}</dt>
          <dd>{figure}</dd>
        </div>
      ))}
    </dl>
  );
}
