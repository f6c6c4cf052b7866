import type { JSX } from "preact";
import { useClient } from "../api/client.ts";
import type { Limit } from "../api/types.ts";
import { formatAmount } from "../format.ts";
import type { Scope } from "../tenant/scope.ts";
import { ConfirmButton } from "../ui/confirm-button.tsx";
import { DialogButton } from "../ui/dialog-button.tsx";
import { ownCopyOf, writtenOf } from "./definition.ts";
import { subjectOf } from "./describe.ts";
import { LimitForm } from "./limit-form.tsx";
import { saveLimit } from "./save.ts";

/** A manager changes the tenant-defined limits. The operator also overrides and drops the plan's. */
export function LimitActions({ limit, scope }: { limit: Limit; scope: Scope }): JSX.Element {
  const client = useClient();
  const { name, source, version, top_up: topUp } = limit;
  const { base, isOperator, summary } = scope;
  const author = isOperator && source !== "own" ? "operator" : "own";
  const isCopy = author === "own" && source !== "own";
  // A balance that was only topped up has the operator as its source, but no override.
  const isEditable = !isCopy && limit.definition !== undefined;
  const hasOwn = summary.limits.some((it) => it.name === name && it.source === "own");
  const verb = isCopy ? "Tighten" : isEditable ? "Edit" : "Override";
  const subject = subjectOf(limit);
  const save = (definition: null | false, outcome: string): Promise<string> =>
    saveLimit(client, base, { author, name, definition, version }).then(() => outcome);

  return (
    <>
      {!(isCopy && hasOwn) && (
        <DialogButton label={verb} title={`${verb} ${subject}`} look="quiet">
          <LimitForm
            base={base}
            author={author}
            initial={isCopy ? ownCopyOf(limit) : writtenOf(limit)}
            replaces={isCopy ? undefined : limit}
            placeOf={() => ({ name })}
          >
            {!isCopy && !!topUp && (
              <p>Top-ups of {formatAmount(limit.meter, topUp)} are added to this amount.</p>
            )}
          </LimitForm>
        </DialogButton>
      )}
      {isEditable && (
        <ConfirmButton
          verb="Remove"
          subject={subject}
          consequence="From the next request, the plan's limits apply without it."
          onConfirm={() => save(null, `The ${subject} is removed.`)}
        />
      )}
      {verb === "Override" && (
        <ConfirmButton
          verb="Drop"
          subject={subject}
          consequence="It no longer limits this tenant, until you restore it."
          onConfirm={() => save(false, `The ${subject} is dropped.`)}
        />
      )}
    </>
  );
}
