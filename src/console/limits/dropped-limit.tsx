import type { JSX } from "preact";
import { useClient } from "../api/client.ts";
import type { Scope } from "../tenant/scope.ts";
import { Badge } from "../ui/badge.tsx";
import { ConfirmButton } from "../ui/confirm-button.tsx";
import { saveLimit } from "./save.ts";

export function DroppedLimit({ name, scope }: { name: string; scope: Scope }): JSX.Element {
  const client = useClient();
  const restore = (): Promise<string> =>
    saveLimit(client, scope.base, {
      author: "operator",
      name,
      definition: null,
      version: "dropped",
    }).then(() => `The limit ${name} is restored.`);
  return (
    <li class="gauge dropped">
      <div>
        <h3>
          {name} <Badge tone="warn">dropped</Badge>
        </h3>
        <p class="muted">The operator has dropped this limit, so it refuses nothing.</p>
      </div>
      <footer>
        {scope.isOperator && (
          <div class="actions">
            <ConfirmButton
              verb="Restore"
              subject={`limit ${name}`}
              consequence="From the next request, the plan's limit of this name applies again."
              isDestructive={false}
              onConfirm={restore}
            />
          </div>
        )}
      </footer>
    </li>
  );
}
