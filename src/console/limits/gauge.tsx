import type { ComponentChildren, JSX } from "preact";
import type { Limit } from "../api/types.ts";
import { formatAmount, wholePercent } from "../format.ts";
import { Badge } from "../ui/badge.tsx";
import { shareOf, toneOfUse } from "../ui/bar.tsx";
import { Time } from "../ui/time.tsx";
import { atFullest, describeShownCount } from "./counts.ts";
import { capacityOf, describeHeldAndDebt, describeRefill, describeRule } from "./describe.ts";

/** A browser measures a circle a little short, which leaves a gap in a full ring. */
const SEAMLESS = 1.01;

interface Props {
  limit: Limit;
  /** The list of its fullest counts. */
  counts?: ComponentChildren;
  children: ComponentChildren;
}

export function Gauge({ limit: listed, counts, children }: Props): JSX.Element {
  const limit = atFullest(listed);
  const { name, meter, source, remaining, expires_at } = limit;
  const capacity = capacityOf(limit);
  const share = shareOf(remaining, capacity);
  const left = formatAmount(meter, remaining);
  const whole = `of ${formatAmount(meter, capacity)}`;
  const heldAndDebt = describeHeldAndDebt(limit);
  const shownCount = describeShownCount(limit);
  return (
    <li class="gauge">
      <div
        class={`ring ${toneOfUse(1 - share)}`}
        role="meter"
        aria-label={`${name} (${source})`}
        aria-valuemin={0}
        aria-valuemax={capacity}
        aria-valuenow={remaining}
        aria-valuetext={`${left} ${whole} left${shownCount && `, ${shownCount}`}`}
      >
        <svg viewBox="0 0 40 40">
          <circle cx="20" cy="20" r="17.5" />
          <circle
            cx="20"
            cy="20"
            r="17.5"
            pathLength={1}
            stroke-dasharray={`${share * SEAMLESS} 1`}
          />
        </svg>
        <span>
          {wholePercent(share)}%<small>left</small>
        </span>
      </div>
      <div>
        <h3>
          {name} {source !== "plan" && <Badge tone="accent">{source}</Badge>}{" "}
          {limit.mode === "shadow" && <Badge>shadow</Badge>}
        </h3>
        <p>
          <strong>{left}</strong> <span class="muted">{whole}</span>
        </p>
        {shownCount && <p class="muted">{shownCount}</p>}
        {heldAndDebt && <p class="muted">{heldAndDebt}</p>}
        <small>{describeRule(limit)}</small>
      </div>
      {counts}
      <footer>
        <small>
          {describeRefill(limit)}
          {expires_at && (
            <div>
              ends <Time iso={expires_at} />
            </div>
          )}
        </small>
        {children}
      </footer>
    </li>
  );
}
