import type { ComponentChildren, JSX } from "preact";

interface Props {
  tone: "warn" | "bad";
  children: ComponentChildren;
}

export function Notice({ tone, children }: Props): JSX.Element {
  return (
    <p class={`notice ${tone}`} role="alert">
      {children}
    </p>
  );
}
