import type { ComponentChildren, JSX } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import { withQuery } from "../api/paths.ts";
import type { TenantListing } from "../api/types.ts";
import { LIVE_MS, usePoll } from "../hooks/use-poll.ts";
import { Card } from "../ui/card.tsx";
import { DialogButton } from "../ui/dialog-button.tsx";
import { Loaded } from "../ui/loaded.tsx";
import { Notice } from "../ui/notice.tsx";
import { NewTenant } from "./new-tenant.tsx";
import { TenantTable } from "./tenant-table.tsx";

function Lookup({ id, onOpen }: { id: string; onOpen: () => void }): JSX.Element {
  const polled = usePoll<TenantListing>(withQuery("/admin/tenants", { id }), LIVE_MS);
  const isListed = polled.data?.tenants.some((tenant) => tenant.id === id);
  useLayoutEffect(() => {
    if (isListed) onOpen();
  }, [isListed]);
  return (
    <>
      <a class="back" href="#/">
        ← All tenants
      </a>
      <Loaded from={polled}>
        {() => (
          <>
            <div class="heading">
              <h1>No such tenant</h1>
              <div class="controls">
                <DialogButton label="Set it up" title={`Set it up as tenant ${id}`}>
                  <NewTenant id={id} />
                </DialogButton>
              </div>
            </div>
            <Notice tone="warn">
              The gateway has never seen a tenant “{id}”, or no longer lists it. Capitals matter in
              an id.
            </Notice>
            <Card title="Similar ids">
              <TenantTable search={id} empty="No id is like it." />
            </Card>
          </>
        )}
      </Loaded>
      {polled.error && !polled.data && (
        <div class="controls">
          <button onClick={onOpen}>Open unchecked</button>
          <span class="muted">If “{id}” is misspelt, this makes a new tenant.</span>
        </div>
      )}
    </>
  );
}

/**
 * Shows its children only for a tenant that is in the list. Any call about another would make that
 * tenant's object, settle where it lives, and let the operator suspend a misspelling.
 */
export function KnownTenant({
  id,
  children,
}: {
  id: string;
  children: ComponentChildren;
}): JSX.Element {
  const [isOpen, setOpen] = useState(false);
  return isOpen ? <>{children}</> : <Lookup id={id} onOpen={() => setOpen(true)} />;
}
