import type { JSX } from "preact";
import type { Tone } from "./badge.tsx";

interface Props {
  value: number;
  max: number;
  tone?: Tone;
}

export function shareOf(value: number, max: number): number {
  return max > 0 ? Math.min(1, Math.max(0, value / max)) : 0;
}

/** The colour for something of which `share`, from 0 to 1, is used up. */
export function toneOfUse(share: number): Tone {
  if (share >= 0.9) return "bad";
  return share >= 0.7 ? "warn" : "accent";
}

/** Illustrates a figure that stands beside it as text. */
export function Bar({ value, max, tone }: Props): JSX.Element {
  const share = shareOf(value, max);
  return (
    <span class={`bar ${tone ?? toneOfUse(share)}`} aria-hidden="true">
      <span style={{ width: `${share * 100}%` }} />
    </span>
  );
}
