import type { JSX } from "preact";
import { useClient } from "../api/client.ts";
import { member } from "../api/paths.ts";
import type { Limit, LimitDefinition } from "../api/types.ts";
import { formatAmount } from "../format.ts";
import type { Scope } from "../tenant/scope.ts";
import { ConfirmButton } from "../ui/confirm-button.tsx";
import { DialogButton } from "../ui/dialog-button.tsx";
import { definitionOf, isCount } from "./definition.ts";
import { LimitForm } from "./limit-form.tsx";
import { EXPLANATIONS, saveLimit } from "./save.ts";

/** A manager changes the tenant-defined limits. The operator also overrides and resets the plan's. */
export function LimitActions({ limit, scope }: { limit: Limit; scope: Scope }): JSX.Element {
  const client = useClient();
  const { name, source } = limit;
  const { base, isOperator, summary } = scope;
  const author = isOperator && source !== "own" ? "operator" : "own";
  const hasOwn = summary.limits.some((it) => it.name === name && it.source === "own");
  const save = (definition: LimitDefinition | null): Promise<unknown> =>
    saveLimit(client, base, { author, name, definition, expiresAt: limit.expires_at });

  const topUpNote =
    author === "operator" && limit.top_up
      ? ` Top-ups of ${formatAmount(limit.meter, limit.top_up)} are added to this amount.`
      : "";
  const isEditable = source === "own" || (isOperator && source === "operator");
  const verb = isEditable ? "Edit" : isOperator ? "Override" : "Tighten";
  return (
    <div class="actions">
      {(isEditable || isOperator || !hasOwn) && (
        <DialogButton label={verb} title={`${verb} limit ${name}`} look="quiet">
          <LimitForm
            name={name}
            initial={definitionOf(limit, author === "operator")}
            explanation={EXPLANATIONS[author] + topUpNote}
            onSave={(_name, definition) => save(definition).then(() => `Limit ${name} is saved.`)}
          />
        </DialogButton>
      )}
      {isEditable && (
        <ConfirmButton
          verb="Remove"
          subject={`limit ${name}`}
          consequence="From the next request, the plan's limits apply without it."
          onConfirm={() => save(null).then(() => `Limit ${name} is removed.`)}
        />
      )}
      {isOperator && !isCount(limit.meter) && (
        <ConfirmButton
          verb="Reset"
          subject={`limit ${name}`}
          consequence="What it has spent is forgotten, so it is full again."
          onConfirm={() =>
            client
              .write("POST", `${member(`${base}/limits`, name)}/reset`)
              .then(() => `Limit ${name} is full again.`)
          }
        />
      )}
    </div>
  );
}
