import type { JSX } from "preact";
import { useClient } from "../api/client.ts";
import type { Scope } from "../tenant/scope.ts";
import { Card } from "../ui/card.tsx";
import { DialogButton } from "../ui/dialog-button.tsx";
import { Gauge } from "./gauge.tsx";
import { LimitActions } from "./limit-actions.tsx";
import { LimitForm } from "./limit-form.tsx";
import { EXPLANATIONS, saveLimit } from "./save.ts";

function AddLimit({ base, isOperator }: Scope): JSX.Element {
  const author = isOperator ? "operator" : "own";
  const client = useClient();
  return (
    <DialogButton label="Add limit" title="Add limit">
      <LimitForm
        explanation={EXPLANATIONS[author]}
        onSave={(name, definition) =>
          saveLimit(client, base, { author, name, definition }).then(
            () => `Limit ${name} is added.`,
          )
        }
      />
    </DialogButton>
  );
}

export function Limits(scope: Scope): JSX.Element {
  const { limits, manager, suspended } = scope.summary;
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
            {mayEdit && <LimitActions limit={limit} scope={scope} />}
          </Gauge>
        ))}
      </ul>
    </Card>
  );
}
