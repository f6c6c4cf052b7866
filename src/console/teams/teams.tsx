import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { withQuery } from "../api/paths.ts";
import type { Key, Limit } from "../api/types.ts";
import { formatAmount } from "../format.ts";
import { useKeys } from "../keys/all-keys.ts";
import { atFullest, describeShownCount } from "../limits/counts.ts";
import { isCount, writtenOf } from "../limits/definition.ts";
import { describeDefinition } from "../limits/describe-definition.ts";
import { capacityOf, describeHeldAndDebt, describeRefill } from "../limits/describe.ts";
import { LimitActions } from "../limits/limit-actions.tsx";
import { ResetButton } from "../limits/reset-button.tsx";
import type { Scope } from "../tenant/scope.ts";
import { Bar } from "../ui/bar.tsx";
import { Card } from "../ui/card.tsx";
import { DialogButton } from "../ui/dialog-button.tsx";
import { PagedTable } from "../ui/paged-table.tsx";
import type { Column } from "../ui/table.tsx";
import { NewBudget } from "./new-budget.tsx";

function describeCaller({ when }: Limit, keys: Key[] = []): string {
  const nameOf = (id: string): string => keys.find((key) => key.id === id)?.name || id;
  const callers = { key: when.key?.map(nameOf), user: when.user, team: when.team };
  return Object.entries(callers)
    .flatMap(([fact, names]) => (names ? `${fact} ${names.join(" or ")}` : []))
    .join(", ");
}

function describeLimit(limit: Limit): string {
  const written = writtenOf(limit);
  const when = { ...written.when, key: undefined, user: undefined, team: undefined };
  return `${limit.name}: ${describeDefinition({ ...written, when })}`;
}

function showLeft(listed: Limit): JSX.Element {
  const limit = atFullest(listed);
  const { meter, remaining } = limit;
  const whole = capacityOf(limit);
  const notes = [describeShownCount(limit), describeHeldAndDebt(limit), describeRefill(limit)];
  return (
    <>
      {formatAmount(meter, remaining)} of {formatAmount(meter, whole)}
      <Bar value={whole - remaining} max={whole} />
      <small>{notes.filter(Boolean).join(" · ")}</small>
    </>
  );
}

/** The own limits that are each for one team, user or key. */
export function Teams(scope: Scope): JSX.Element {
  const { base, isOperator, summary } = scope;
  const [search, setSearch] = useState("");
  const keys = useKeys(base).data;
  const mayEdit = isOperator || !summary.suspended;
  const columns: Column<Limit>[] = [
    { title: "For", cell: (limit) => <strong>{describeCaller(limit, keys)}</strong> },
    { title: "Limit", kind: "wide", cell: describeLimit },
    { title: "Left", kind: "wide", cell: showLeft },
    {
      title: "Actions",
      kind: "actions",
      cell: (limit) =>
        mayEdit && (
          <>
            <LimitActions limit={limit} scope={scope} />
            {!isCount(limit.meter) && <ResetButton limit={limit} base={base} />}
          </>
        ),
    },
  ];
  return (
    <Card
      title="Budgets"
      note="Each is for one team, user or key, and applies beside the plan's limits."
      controls={
        <>
          <input
            type="search"
            aria-label="Search budgets"
            placeholder="Search"
            onInput={(event) => setSearch(event.currentTarget.value.trim())}
          />
          {mayEdit && (
            <DialogButton label="New budget" title="New budget">
              <NewBudget base={base} />
            </DialogButton>
          )}
        </>
      }
    >
      <PagedTable
        path={withQuery(`${base}/limits`, { for: "any", fullest: "1", q: search })}
        list="limits"
        columns={columns}
        empty={search ? "No budget matches." : "No team, user or key has a budget of its own yet."}
      />
    </Card>
  );
}
