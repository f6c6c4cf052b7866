import type { JSX } from "preact";
import { useClient } from "../api/client.ts";
import type { Scope } from "../tenant/scope.ts";
import { ConfirmButton } from "../ui/confirm-button.tsx";
import { DialogButton } from "../ui/dialog-button.tsx";
import { PlanForm } from "./plan-form.tsx";

export function TenantControls({ base, summary: { tenant, suspended } }: Scope): JSX.Element {
  const client = useClient();
  return (
    <div class="controls">
      <DialogButton label="Assign plan" title={`Assign plan to ${tenant}`}>
        <PlanForm path={base} tenant={tenant} />
      </DialogButton>
      <ConfirmButton
        verb={suspended ? "Resume" : "Suspend"}
        subject={`tenant ${tenant}`}
        consequence={
          suspended
            ? "Its requests are admitted again, and its jobs go on."
            : "Its requests are refused, its streams end and its jobs wait, until you resume it."
        }
        isDestructive={!suspended}
        look=""
        onConfirm={() =>
          client
            .write("PATCH", base, { suspended: !suspended })
            .then(() => `Tenant ${tenant} is ${suspended ? "resumed" : "suspended"}.`)
        }
      />
    </div>
  );
}
