import type { ComponentChildren, JSX } from "preact";

interface Props {
  label: string;
  hint?: string;
  children: ComponentChildren;
}

export function Field({ label, hint, children }: Props): JSX.Element {
  return (
    <label class="field">
      <span>{label}</span>
      {children}
      {hint && <small>{hint}</small>}
    </label>
  );
}
