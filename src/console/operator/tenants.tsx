import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { Card } from "../ui/card.tsx";
import { DialogButton } from "../ui/dialog-button.tsx";
import { NewTenant } from "./new-tenant.tsx";
import { TenantSearch } from "./tenant-search.tsx";
import { TenantTable } from "./tenant-table.tsx";

export function Tenants(): JSX.Element {
  const [search, setSearch] = useState("");
  return (
    <Card
      title="Tenants"
      note="Heaviest first, over the last 15 minutes."
      controls={
        <>
          <TenantSearch onSearch={setSearch} />
          <DialogButton label="New tenant" title="New tenant">
            <NewTenant />
          </DialogButton>
        </>
      }
    >
      <TenantTable
        search={search}
        empty={
          search
            ? "The gateway has never seen such a tenant, or no longer lists it. New tenant sets one up."
            : "No tenant has called yet."
        }
      />
    </Card>
  );
}
