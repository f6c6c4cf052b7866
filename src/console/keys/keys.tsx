import type { JSX } from "preact";
import { member } from "../api/paths.ts";
import type { Key } from "../api/types.ts";
import { describeActor } from "../audit/sentence.ts";
import { NOTHING } from "../format.ts";
import type { Scope } from "../tenant/scope.ts";
import { Badge } from "../ui/badge.tsx";
import { Card } from "../ui/card.tsx";
import { DialogButton } from "../ui/dialog-button.tsx";
import { PagedTable } from "../ui/paged-table.tsx";
import type { Column } from "../ui/table.tsx";
import { Time } from "../ui/time.tsx";
import { KeyActions } from "./key-actions.tsx";
import { NewKey } from "./new-key.tsx";

function showAccess({ expired, manage }: Key): JSX.Element {
  if (expired) return <Badge tone="warn">expired</Badge>;
  return manage ? <Badge tone="accent">manager</Badge> : <Badge>user</Badge>;
}

export function Keys({ base }: Scope): JSX.Element {
  const path = `${base}/keys`;
  const columns: Column<Key>[] = [
    { title: "Name", cell: ({ name }) => <span class="name">{name || NOTHING}</span> },
    { title: "Id", kind: "wide", cell: ({ id }) => <code class="key-id">{id}</code> },
    { title: "User", kind: "wide", cell: ({ user }) => user || NOTHING },
    { title: "Team", cell: ({ team }) => team || NOTHING },
    { title: "Access", cell: showAccess },
    { title: "Created", cell: (key) => <Time iso={key.created_at} /> },
    { title: "Expiry", cell: (key) => (key.expires_at ? <Time iso={key.expires_at} /> : "never") },
    { title: "Made by", kind: "wide", cell: ({ created_by }) => describeActor(created_by) },
    {
      title: "Actions",
      kind: "actions",
      cell: (key) => <KeyActions apiKey={key} path={member(path, key.id)} />,
    },
  ];
  return (
    <Card
      title="API keys"
      note="Oldest first. A key is shown once, when it is made."
      controls={
        <DialogButton label="New key" title="New key" look="primary">
          <NewKey path={path} />
        </DialogButton>
      }
    >
      <PagedTable path={path} list="keys" columns={columns} empty="There are no keys yet." />
    </Card>
  );
}
