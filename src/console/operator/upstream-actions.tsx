import type { JSX } from "preact";
import { useClient } from "../api/client.ts";
import { member } from "../api/paths.ts";
import type { Upstream } from "../api/types.ts";
import { ConfirmButton } from "../ui/confirm-button.tsx";

export function UpstreamActions({ upstream }: { upstream: Upstream }): JSX.Element {
  const client = useClient();
  const { name, paused, breaker = "closed" } = upstream;
  const change = (body: object, outcome: string): Promise<string> =>
    client.write("PATCH", member("/admin/upstreams", name), body).then(() => outcome);
  return (
    <div class="actions">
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
