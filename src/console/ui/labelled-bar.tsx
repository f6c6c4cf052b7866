import type { ComponentProps, JSX } from "preact";
import { Bar } from "./bar.tsx";

interface Props extends ComponentProps<typeof Bar> {
  label: string;
  figure: string;
  note?: string;
}

export function LabelledBar({ label, figure, note, ...bar }: Props): JSX.Element {
  return (
    <li class="labelled-bar">
      <span class="name">{label}</span>
      <span>{figure}</span>
      <Bar {...bar} />
      {note && <small>{note}</small>}
    </li>
  );
}
