import type { JSX } from "preact";
import { useClient } from "../api/client.ts";
import { member } from "../api/paths.ts";
import type { Key } from "../api/types.ts";
import { NOTHING } from "../format.ts";
import type { Scope } from "../tenant/scope.ts";
import { Badge } from "../ui/badge.tsx";
import { Card } from "../ui/card.tsx";
import { ConfirmButton } from "../ui/confirm-button.tsx";
import { DialogButton } from "../ui/dialog-button.tsx";
import { PagedTable } from "../ui/paged-table.tsx";
import type { Column } from "../ui/table.tsx";
import { Time } from "../ui/time.tsx";
import { NewKey } from "./new-key.tsx";

export function Keys({ base }: Scope): JSX.Element {
  const client = useClient();
  const path = `${base}/keys`;
  const columns: Column<Key>[] = [
    { title: "Name", cell: ({ name }) => <span class="name">{name || NOTHING}</span> },
    { title: "Id", kind: "wide", cell: ({ id }) => <code>{id}</code> },
    { title: "User", cell: ({ user }) => user || NOTHING },
    {
      title: "Access",
      cell: ({ manage }) => (manage ? <Badge tone="accent">manager</Badge> : <Badge>user</Badge>),
    },
    { title: "Created", cell: (key) => <Time iso={key.created_at} /> },
    { title: "Expiry", cell: (key) => (key.expires_at ? <Time iso={key.expires_at} /> : "never") },
    {
      title: "Actions",
      kind: "actions",
      cell: ({ id, name }) => (
        <ConfirmButton
          verb="Revoke"
          subject={`key ${name || id}`}
          consequence="Its next request is refused and its open streams end. This cannot be undone."
          onConfirm={() =>
            client.write("DELETE", member(path, id)).then(() => `Key ${name || id} is revoked.`)
          }
        />
      ),
    },
  ];
  return (
    <Card
      title="API keys"
      note="A key is shown once, when it is made."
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
