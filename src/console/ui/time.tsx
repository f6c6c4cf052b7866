import type { JSX } from "preact";
import { formatDuration } from "../format.ts";

function relative(aheadMs: number): string {
  if (Math.abs(aheadMs) < 5000) return "just now";
  return aheadMs > 0 ? `in ${formatDuration(aheadMs)}` : `${formatDuration(-aheadMs)} ago`;
}

export function Time({ iso }: { iso: string }): JSX.Element {
  const time = new Date(iso);
  return (
    <time dateTime={iso} title={time.toLocaleString()}>
      {relative(time.getTime() - Date.now())}
    </time>
  );
}
