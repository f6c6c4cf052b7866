import type { ComponentChildren, JSX } from "preact";
import { useState } from "preact/hooks";
import { withQuery } from "../api/paths.ts";
import type { Usage } from "../api/types.ts";
import { CALM_MS, usePoll } from "../hooks/use-poll.ts";
import { Card } from "../ui/card.tsx";
import { Loaded } from "../ui/loaded.tsx";
import { Picker } from "../ui/picker.tsx";
import { Chart } from "./chart.tsx";
import { queryOf, RANGE_NAMES, type Range } from "./ranges.ts";
import { Refusals } from "./refusals.tsx";
import { Totals } from "./totals.tsx";

interface Props {
  base: string;
  /** Cards to go beside the chart. */
  children: ComponentChildren;
}

export function Traffic({ base, children }: Props): JSX.Element {
  const [range, setRange] = useState<Range>("quarter");
  const path = `${base}/usage`;
  const polled = usePoll(`${path}#${range}`, CALM_MS, (client) =>
    client.read<Usage>(withQuery(path, queryOf(range))),
  );
  return (
    <div class="split">
      <Card
        title="Traffic"
        controls={<Picker label="Period" value={range} options={RANGE_NAMES} onPick={setRange} />}
      >
        <Loaded from={polled}>
          {(usage) => (
            <>
              <Totals counts={usage.totals} />
              {usage.totals.requests === 0 ? (
                <p class="empty">No requests in this period.</p>
              ) : (
                <Chart usage={usage} range={range} />
              )}
            </>
          )}
        </Loaded>
      </Card>
      <div class="stack">
        {children}
        <Card title="Refusals" note={`${RANGE_NAMES[range]}, by limit or cause.`}>
          <Loaded from={polled}>{({ totals }) => <Refusals counts={totals} />}</Loaded>
        </Card>
      </div>
    </div>
  );
}
