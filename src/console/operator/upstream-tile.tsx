import type { JSX } from "preact";
import { PRESSURE_FROM } from "../../core/scheduler/quota.ts";
import type { Queue, Shed, Upstream } from "../api/types.ts";
import { formatAmount, formatDuration, formatNumber, formatShare } from "../format.ts";
import { describeHeldAndDebt, describeRefillWait } from "../limits/describe.ts";
import { Badge, type Tone } from "../ui/badge.tsx";
import { LabelledBar } from "../ui/labelled-bar.tsx";
import { UpstreamActions } from "./upstream-actions.tsx";

type Rate = NonNullable<Upstream["rates"]>[number];

const VERDICTS = { up: "Scale up", hold: "Hold the scale", down: "Scale down" };
const SHED_CAUSES: Record<string, string | undefined> = {
  overloaded: "had no room",
  queue_timeout: "waited too long",
  circuit_open: "met the breaker",
  cost_exceeds_limit: "could never fit",
};

/** All that keeps calls from the upstream, or did so lately. Only one with none of it is green. */
function conditionsOf(upstream: Upstream, hasShed: boolean): [Tone, string][] {
  const { paused, breaker = "closed", slots, queues, rates = [], quota_used: used = 0 } = upstream;
  const isSpent = used >= 1 || rates.some(({ remaining }) => remaining <= 0);
  const isFull = slots?.limit !== undefined && slots.in_use >= slots.limit;
  const candidates: [boolean, Tone, string][] = [
    [paused, "warn", "paused"],
    [breaker !== "closed", breaker === "open" ? "bad" : "warn", `breaker ${breaker}`],
    [isSpent, "bad", "quota used up"],
    [!isSpent && used >= PRESSURE_FROM, "warn", "quota low"],
    [upstream.scale?.reason === "throttled", "bad", "throttled"],
    [isFull || queues.some(({ length }) => length > 0), "warn", "full"],
    [hasShed, "warn", "has shed"],
  ];
  const conditions = candidates.filter(([holds]) => holds);
  return conditions.length > 0 ? conditions.map(([, ...rest]) => rest) : [["good", "ready"]];
}

function RateBar({ rate }: { rate: Rate }): JSX.Element {
  const { meter, limit, used, held, reset_ms: resetMs } = rate;
  const notes = [
    describeHeldAndDebt({ meter, held, debt: 0 }),
    resetMs && describeRefillWait(resetMs),
  ];
  return (
    <LabelledBar
      label={`Quota of ${meter}`}
      figure={`${formatAmount(meter, used)} of ${formatAmount(meter, limit)} used`}
      note={notes.filter(Boolean).join(" · ")}
      value={used + held}
      max={limit}
    />
  );
}

function describeShare(count: number, max: number | undefined): string {
  return max === undefined ? formatNumber(count) : `${formatNumber(count)} of ${formatNumber(max)}`;
}

function Slots({ in_use: used, limit, ceiling }: NonNullable<Upstream["slots"]>): JSX.Element {
  const isLowered = limit !== undefined && limit < (ceiling ?? Infinity);
  return (
    <LabelledBar
      label="Slots"
      figure={`${describeShare(used, limit)} in use`}
      note={isLowered ? "lowered while the upstream struggles or recovers" : undefined}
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

function describeSheds(sheds: Shed[] | undefined): string {
  if (!sheds) return "not known";
  const causes = sheds.map(
    ({ code, count }) => `${formatNumber(count)} ${SHED_CAUSES[code] ?? code}`,
  );
  return causes.join(", ") || "none";
}

function describeCapacity({ capacity = {}, overridden }: Upstream): string {
  const amounts = Object.entries(capacity).map(([meter, amount]) => `${meter}\u00a0${amount}`);
  return [...amounts, ...(overridden ? ["overridden"] : [])].join(" · ");
}

interface Props {
  upstream: Upstream;
  /** Absent while the gateway has not said. */
  sheds: Shed[] | undefined;
}

export function UpstreamTile({ upstream, sheds }: Props): JSX.Element {
  const {
    name,
    managed,
    rates,
    slots,
    queues,
    scale,
    provider_quota_used: reported = 0,
  } = upstream;
  return (
    <li class="upstream" aria-label={`Upstream ${name}`}>
      <header>
        <h3>{name}</h3>
        {managed &&
          conditionsOf(upstream, Boolean(sheds?.length)).map(([tone, text]) => (
            <Badge key={text} tone={tone}>
              {text}
            </Badge>
          ))}
      </header>
      {managed ? (
        <>
          <ul class="stack">
            {rates?.map((rate) => (
              <RateBar key={rate.meter} rate={rate} />
            ))}
            {reported > 0 && (
              <LabelledBar
                label="Provider's quota"
                figure={`${formatShare(reported, 1)} used`}
                value={reported}
                max={1}
              />
            )}
            {slots && <Slots {...slots} />}
            {queues.map((queue) => (
              <QueueBar key={queue.class} queue={queue} />
            ))}
          </ul>
          <p>
            <span class="name">Calls shed in 15 min:</span> {describeSheds(sheds)}
          </p>
          {scale && (
            <p>
              <span class="name">{VERDICTS[scale.verdict]}.</span> {scale.detail}
            </p>
          )}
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
