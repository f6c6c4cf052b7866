import type { JSX } from "preact";
import { useClient } from "../api/client.ts";
import { member } from "../api/paths.ts";
import type { GlobalLimit } from "../api/types.ts";
import { LIVE_MS, usePoll } from "../hooks/use-poll.ts";
import { isCount } from "../limits/definition.ts";
import { Gauge } from "../limits/gauge.tsx";
import { Card } from "../ui/card.tsx";
import { ConfirmButton } from "../ui/confirm-button.tsx";
import { Loaded } from "../ui/loaded.tsx";
import { AuditButton } from "./audit-button.tsx";

const PATH = "/admin/limits";

function Reset({ name }: { name: string }): JSX.Element {
  const client = useClient();
  return (
    <div class="actions">
      <ConfirmButton
        verb="Reset"
        subject={`limit ${name}`}
        consequence="It forgets what all tenants have spent of it, and they can spend that again."
        onConfirm={() =>
          client
            .write("POST", `${member(PATH, name)}/reset`, {})
            .then(() => `The limit ${name} is reset.`)
        }
      />
    </div>
  );
}

/** The policy's `[limits]`, if it has any. */
export function GlobalLimits(): JSX.Element | null {
  const polled = usePoll<{ limits: GlobalLimit[] }>(PATH, LIVE_MS);
  if (!polled.data?.limits.length && !polled.error) return null;
  return (
    <Card
      title="Limits over everyone"
      note="All tenants share these."
      controls={<AuditButton path={PATH} subject="the limits over everyone" />}
    >
      <Loaded from={polled}>
        {({ limits }) => (
          <ul class="gauges">
            {limits.map((limit) => (
              <Gauge key={limit.name} limit={{ ...limit, source: "plan", per: [] }}>
                {!isCount(limit.meter) && <Reset name={limit.name} />}
              </Gauge>
            ))}
          </ul>
        )}
      </Loaded>
    </Card>
  );
}
