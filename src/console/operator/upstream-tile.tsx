import type { JSX } from "preact";
import type { Queue, Upstream } from "../api/types.ts";
import { formatDuration, formatNumber } from "../format.ts";
import { Badge, type Tone } from "../ui/badge.tsx";
import { LabelledBar } from "../ui/labelled-bar.tsx";
import { UpstreamActions } from "./upstream-actions.tsx";

const BREAKER_TONES: Record<NonNullable<Upstream["breaker"]>, Tone> = {
  closed: "good",
  probing: "warn",
  open: "bad",
};

function describeShare(count: number, max: number | undefined): string {
  return max === undefined ? formatNumber(count) : `${formatNumber(count)} of ${formatNumber(max)}`;
}

function Slots({ in_use: used, limit }: NonNullable<Upstream["slots"]>): JSX.Element {
  return (
    <LabelledBar
      label="Slots"
      figure={`${describeShare(used, limit)} in use`}
      value={used}
      max={limit ?? 0}
    />
  );
}

function QueueBar({ queue }: { queue: Queue }): JSX.Element {
  const { length, max, slots_in_use: running, oldest_wait_ms: waitMs } = queue;
  const wait = length > 0 && waitMs ? ` · oldest has waited ${formatDuration(waitMs)}` : "";
  return (
    <LabelledBar
      label={`Queue ${queue.class}`}
      figure={`${describeShare(length, max)} waiting`}
      note={`${formatNumber(running)} running${wait}`}
      value={length}
      max={max ?? 0}
    />
  );
}

function describeCapacity({ capacity = {}, overridden }: Upstream): string {
  const amounts = Object.entries(capacity).map(([meter, amount]) => `${meter} ${amount}`);
  return [...amounts, ...(overridden ? ["overridden"] : [])].join(" · ");
}

export function UpstreamTile({ upstream }: { upstream: Upstream }): JSX.Element {
  const { name, managed, paused, slots, queues, breaker } = upstream;
  return (
    <li class="upstream">
      <header>
        <h3>{name}</h3>
        {paused && <Badge tone="warn">paused</Badge>}
        {breaker && <Badge tone={BREAKER_TONES[breaker]}>breaker {breaker}</Badge>}
      </header>
      {managed ? (
        <>
          <ul class="stack">
            {slots && <Slots {...slots} />}
            {queues.map((queue) => (
              <QueueBar key={queue.class} queue={queue} />
            ))}
          </ul>
          <footer>
            <small>{describeCapacity(upstream)}</small>
            <UpstreamActions upstream={upstream} />
          </footer>
        </>
      ) : (
        <p class="empty">Called directly. The policy gives it no capacity, classes or breaker.</p>
      )}
    </li>
  );
}
