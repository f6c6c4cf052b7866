import type { JSX } from "preact";
import { useClient } from "../api/client.ts";
import { member } from "../api/paths.ts";
import type { Scope } from "../tenant/scope.ts";
import { Card } from "../ui/card.tsx";
import { ConfirmButton } from "../ui/confirm-button.tsx";
import { AddLimit } from "./add-limit.tsx";
import { isCount } from "./definition.ts";
import { Gauge } from "./gauge.tsx";
import { LimitActions } from "./limit-actions.tsx";

export function Limits(scope: Scope): JSX.Element {
  const { limits, manager, suspended } = scope.summary;
  const client = useClient();
  const mayEdit = scope.isOperator || (manager && !suspended);
  return (
    <Card
      title="Limits"
      note={scope.isOperator ? "What is left right now." : "What is left for you right now."}
      controls={mayEdit && <AddLimit {...scope} />}
    >
      {limits.length === 0 && <p class="empty">No limit applies to this tenant.</p>}
      <ul class="gauges">
        {limits.map((limit) => (
          <Gauge key={`${limit.source === "own"} ${limit.name}`} limit={limit}>
            <div class="actions">
              {mayEdit && <LimitActions limit={limit} scope={scope} />}
              {scope.isOperator && !isCount(limit.meter) && (
                <ConfirmButton
                  verb="Reset"
                  subject={`limit ${limit.name}`}
                  consequence="What it has spent is forgotten, so it is full again."
                  onConfirm={() =>
                    client
                      .write("POST", `${member(`${scope.base}/limits`, limit.name)}/reset`)
                      .then(() => `Limit ${limit.name} is full again.`)
                  }
                />
              )}
            </div>
          </Gauge>
        ))}
      </ul>
    </Card>
  );
}
