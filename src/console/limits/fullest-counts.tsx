import type { JSX } from "preact";
import type { Limit } from "../api/types.ts";
import { formatAmount } from "../format.ts";
import { Bar } from "../ui/bar.tsx";
import { describeWhose } from "./counts.ts";
import { describeHeldAndDebt } from "./describe.ts";
import { ResetButton } from "./reset-button.tsx";

interface Props {
  limit: Limit;
  /** Where the tenant's routes are, if the viewer may change its limits. */
  base: string | undefined;
}

export function FullestCounts({ limit, base }: Props): JSX.Element | null {
  const { meter, fullest } = limit;
  if (!fullest?.counts.length) return null;
  return (
    <ul class="counts" aria-label={`Fullest counts of ${limit.name}`}>
      {fullest.counts.map((count) => {
        const { id, remaining, size } = count;
        const left = `${formatAmount(meter, remaining)} left`;
        return (
          <li key={id}>
            <div>
              <span>{describeWhose(count)}</span>
              <small>
                {[left, describeHeldAndDebt({ ...count, meter })].filter(Boolean).join(" · ")}
              </small>
              <Bar value={size - remaining} max={size} />
            </div>
            {base && count.may_reset && <ResetButton limit={limit} base={base} count={count} />}
          </li>
        );
      })}
    </ul>
  );
}
