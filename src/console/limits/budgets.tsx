import type { JSX } from "preact";
import type { Limit } from "../api/types.ts";
import { formatMoney, formatShare } from "../format.ts";
import { Card } from "../ui/card.tsx";
import { LabelledBar } from "../ui/labelled-bar.tsx";
import { atFullest, describeShownCount } from "./counts.ts";
import { capacityOf, describeHeldAndDebt, describeRefill } from "./describe.ts";

function Budget({ limit }: { limit: Limit }): JSX.Element {
  const budget = capacityOf(limit);
  const spent = Math.max(0, budget - limit.remaining - limit.held + limit.debt);
  const notes = [
    describeShownCount(limit),
    `${formatShare(spent, budget)} spent`,
    describeHeldAndDebt(limit),
    describeRefill(limit),
  ];
  return (
    <LabelledBar
      label={limit.source === "own" ? `${limit.name} (own)` : limit.name}
      figure={`${formatMoney(spent)} of ${formatMoney(budget)}`}
      note={notes.filter(Boolean).join(" · ")}
      value={spent}
      max={budget}
    />
  );
}

export function Budgets({ limits }: { limits: Limit[] }): JSX.Element {
  const budgets = limits.filter(({ meter }) => meter === "spend");
  return (
    <Card title="Spend against budget">
      {budgets.length === 0 && <p class="empty">No limit caps the spend.</p>}
      <ul class="stack">
        {budgets.map((limit) => (
          <Budget key={`${limit.source} ${limit.name}`} limit={atFullest(limit)} />
        ))}
      </ul>
    </Card>
  );
}
