import type { ComponentChildren, JSX } from "preact";

export type Tone = "plain" | "accent" | "good" | "warn" | "bad";

interface Props {
  tone?: Tone;
  children: ComponentChildren;
}

export function Badge({ tone = "plain", children }: Props): JSX.Element {
  return <span class={`badge ${tone}`}>{children}</span>;
}
