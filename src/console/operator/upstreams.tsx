import type { JSX } from "preact";
import type { Pool, Shed, Upstream } from "../api/types.ts";
import { LIVE_MS, usePoll } from "../hooks/use-poll.ts";
import { Card } from "../ui/card.tsx";
import { Loaded } from "../ui/loaded.tsx";
import { Pools } from "./pools.tsx";
import { UpstreamTile } from "./upstream-tile.tsx";

export function Upstreams(): JSX.Element {
  const polled = usePoll<{ upstreams: Upstream[]; pools: Pool[] }>("/admin/upstreams", LIVE_MS);
  const shedding = usePoll<{ sheds: Shed[] }>("/admin/sheds", LIVE_MS);
  const sheds = shedding.error ? undefined : shedding.data?.sheds;
  const pools = polled.data?.pools ?? [];
  return (
    <>
      <Card title="Upstreams" note="Quotas, slots, queues and breakers right now.">
        <Loaded from={polled}>
          {({ upstreams }) => (
            <ul class="upstreams">
              {upstreams.map((upstream) => (
                <UpstreamTile
                  key={upstream.name}
                  upstream={upstream}
                  sheds={sheds?.filter((shed) => shed.upstream === upstream.name)}
                />
              ))}
            </ul>
          )}
        </Loaded>
      </Card>
      {pools.length > 0 && <Pools pools={pools} />}
    </>
  );
}
