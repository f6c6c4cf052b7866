import type { JSX } from "preact";
import type { Upstream } from "../api/types.ts";
import { LIVE_MS, usePoll } from "../hooks/use-poll.ts";
import { Card } from "../ui/card.tsx";
import { Loaded } from "../ui/loaded.tsx";
import { UpstreamTile } from "./upstream-tile.tsx";

export function Upstreams(): JSX.Element {
  const polled = usePoll<{ upstreams: Upstream[] }>("/admin/upstreams", LIVE_MS);
  return (
    <Card title="Upstreams" note="Slots, queues and breakers right now.">
      <Loaded from={polled}>
        {({ upstreams }) => (
          <ul class="upstreams">
            {upstreams.map((upstream) => (
              <UpstreamTile key={upstream.name} upstream={upstream} />
            ))}
          </ul>
        )}
      </Loaded>
    </Card>
  );
}
