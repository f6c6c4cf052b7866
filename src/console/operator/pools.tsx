import type { JSX } from "preact";
import type { Pool } from "../api/types.ts";
import { formatShare } from "../format.ts";
import { Badge, type Tone } from "../ui/badge.tsx";
import { Card } from "../ui/card.tsx";

const TONES: Record<Pool["members"][number]["state"], Tone> = {
  ready: "good",
  full: "warn",
  paused: "warn",
  broken: "bad",
};

export function Pools({ pools }: { pools: Pool[] }): JSX.Element {
  return (
    <Card
      title="Pools"
      note="The members of each route, and the share of tenants that go to each first."
    >
      <ul class="upstreams">
        {pools.map(({ route, model, members }) => (
          <li key={route} class="upstream">
            <header>
              <h3>{route}</h3>
              {model && <small>model {model}</small>}
            </header>
            <ul class="stack">
              {members.map(({ name, weight, share, state }) => (
                <li key={name} class="labelled-bar">
                  <span class="name">{name}</span>
                  <span>
                    weight {weight} · {formatShare(share, 1)}{" "}
                    <Badge tone={TONES[state]}>{state}</Badge>
                  </span>
                </li>
              ))}
            </ul>
          </li>
        ))}
      </ul>
    </Card>
  );
}
