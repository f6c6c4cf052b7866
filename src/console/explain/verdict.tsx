import type { JSX } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { Explanation } from "../api/types.ts";
import { formatAmount, formatDuration, formatNumber } from "../format.ts";
import { describeHeldAndDebt, subjectOf } from "../limits/describe.ts";

/** The message that a client would get, with its wait in a unit that people read. */
function describeRefusal({
  message,
  retry_after_ms = 0,
}: NonNullable<Explanation["refusal"]>): string {
  return message.replace(/\d{3,} s\.$/, `${formatDuration(retry_after_ms)}.`);
}

/** Such as `The limit rate (requests) has room: the request needs 1, with 19 left.` */
function describeLimit(limit: Explanation["limits"][number]): string {
  const { meter, cost, refuses, mode } = limit;
  const refusal = mode === "shadow" ? "would refuse, were it not in shadow mode" : "refuses";
  const needs = cost === undefined ? "an unknown amount" : formatAmount(meter, cost);
  const heldAndDebt = describeHeldAndDebt(limit);
  const left = `${formatAmount(meter, limit.remaining)} left${heldAndDebt && ` (${heldAndDebt})`}`;
  return `The ${subjectOf(limit)} (${meter}) ${refuses ? refusal : "has room"}: the request needs ${needs}, with ${left}.`;
}

function describe(explanation: Explanation): string[] {
  const { route, upstream, job, max_output, limits, global_limits = [] } = explanation;
  const way = upstream ? ` to the upstream ${upstream}${job ? ", as a job" : ""}` : "";
  return [
    ...(route ? [`It takes the route ${route}${way}.`] : []),
    ...(max_output ? [`Its output is capped at ${formatNumber(max_output)} tokens.`] : []),
    ...limits.map(describeLimit),
    ...global_limits.map(
      ({ name, refuses }) =>
        `The limit ${name}, over all tenants, ${refuses ? "refuses" : "has room"}.`,
    ),
  ];
}

export function Verdict(explanation: Explanation): JSX.Element {
  const { refusal } = explanation;
  const element = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => element.current?.scrollIntoView({ block: "nearest" }), []);
  return (
    <div class="verdict" ref={element}>
      <p>
        <strong>
          {refusal ? `It would be refused with ${refusal.status}.` : "It would be admitted."}
        </strong>{" "}
        {refusal ? describeRefusal(refusal) : "A full or paused upstream could still turn it away."}
      </p>
      <ul>
        {describe(explanation).map((sentence) => (
          <li key={sentence}>{sentence}</li>
        ))}
      </ul>
    </div>
  );
}
