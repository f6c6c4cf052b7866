import type { JSX } from "preact";
import type { Limit } from "../api/types.ts";
import { Explain } from "../explain/explain.tsx";
import type { Scope } from "../tenant/scope.ts";
import { Card } from "../ui/card.tsx";
import { AddLimit } from "./add-limit.tsx";
import { isCount } from "./definition.ts";
import { DroppedLimit } from "./dropped-limit.tsx";
import { FullestCounts } from "./fullest-counts.tsx";
import { Gauge } from "./gauge.tsx";
import { LimitActions } from "./limit-actions.tsx";
import { ResetButton } from "./reset-button.tsx";
import { TopUp } from "./top-up.tsx";

/** The operator tops up a balance and resets any rate. A manager resets the tenant's own. */
function Actions({ limit, scope }: { limit: Limit; scope: Scope }): JSX.Element {
  const { base, isOperator } = scope;
  const isOwn = limit.source === "own";
  return (
    <div class="actions">
      {isOperator && !isOwn && limit.algorithm === "balance" && <TopUp limit={limit} base={base} />}
      <LimitActions limit={limit} scope={scope} />
      {(isOperator || isOwn) && !isCount(limit.meter) && <ResetButton limit={limit} base={base} />}
    </div>
  );
}

export function Limits(scope: Scope): JSX.Element {
  const { limits, dropped = [], manager, suspended } = scope.summary;
  const mayEdit = scope.isOperator || (manager && !suspended);
  return (
    <Card
      title="Limits"
      note={manager ? "What is left right now." : "What is left for you right now."}
      controls={
        <>
          <Explain {...scope} />
          {mayEdit && <AddLimit {...scope} />}
        </>
      }
    >
      {limits.length === 0 && <p class="empty">No limit applies to this tenant.</p>}
      <ul class="gauges">
        {limits.map((limit) => (
          <Gauge
            key={`${limit.source === "own"} ${limit.name}`}
            limit={limit}
            counts={<FullestCounts limit={limit} base={mayEdit ? scope.base : undefined} />}
          >
            {mayEdit && <Actions limit={limit} scope={scope} />}
          </Gauge>
        ))}
        {dropped.map((name) => (
          <DroppedLimit key={name} name={name} scope={scope} />
        ))}
      </ul>
      {scope.summary.next_cursor && (
        <p class="muted">Teams has more budgets than are shown here.</p>
      )}
    </Card>
  );
}
