import type { JSX } from "preact";
import { useClient } from "../api/client.ts";
import { member } from "../api/paths.ts";
import type { Upstream } from "../api/types.ts";
import { ConfirmButton } from "../ui/confirm-button.tsx";
import { DialogButton } from "../ui/dialog-button.tsx";
import { CapacityForm } from "./capacity-form.tsx";
import { AuditButton } from "./audit-button.tsx";

export function UpstreamActions({ upstream }: { upstream: Upstream }): JSX.Element {
  const client = useClient();
  const { name, paused, overridden, breaker = "closed" } = upstream;
  const path = member("/admin/upstreams", name);
  const change = (body: object, outcome: string): Promise<string> =>
    client.write("PATCH", path, body).then(() => outcome);
  return (
    <div class="actions">
      <AuditButton path={path} subject={`upstream ${name}`} look="quiet" />
      <DialogButton label="Capacity" title={`Capacity of ${name}`} look="quiet">
        <CapacityForm path={path} upstream={upstream} />
      </DialogButton>
      {overridden && (
        <ConfirmButton
          verb="Restore"
          subject={`the policy's capacity of ${name}`}
          consequence="All that you have set of its capacity goes, and the policy's holds again."
          isDestructive={false}
          onConfirm={() =>
            change({ capacity: null }, `Upstream ${name} has the policy's capacity.`)
          }
        />
      )}
      {breaker !== "closed" && (
        <ConfirmButton
          verb="Reset breaker"
          subject={`of ${name}`}
          consequence="The breaker closes, and requests reach the upstream again."
          isDestructive={false}
          onConfirm={() => change({ reset_breaker: true }, `The breaker of ${name} is closed.`)}
        />
      )}
      <ConfirmButton
        verb={paused ? "Resume" : "Pause"}
        subject={`upstream ${name}`}
        consequence={
          paused
            ? "Requests reach it again."
            : "No new request of any tenant reaches it until you resume it. Running ones go on."
        }
        isDestructive={!paused}
        onConfirm={() =>
          change({ paused: !paused }, `Upstream ${name} is ${paused ? "resumed" : "paused"}.`)
        }
      />
    </div>
  );
}
