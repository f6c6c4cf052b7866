import type { JSX } from "preact";
import type { Counts } from "../api/types.ts";
import { formatNumber } from "../format.ts";
import { LabelledBar } from "../ui/labelled-bar.tsx";

export function Refusals({ counts }: { counts: Counts }): JSX.Element {
  const causes = Object.entries(counts.refusals).sort(([, one], [, other]) => other - one);
  if (causes.length === 0) return <p class="empty">Nothing was refused.</p>;
  return (
    <ul class="stack">
      {causes.map(([cause, count]) => (
        <LabelledBar
          key={cause}
          label={cause.replace(/^own\/(.*)/, "$1 (own)")}
          figure={formatNumber(count)}
          value={count}
          max={counts.refused}
          tone="bad"
        />
      ))}
    </ul>
  );
}
