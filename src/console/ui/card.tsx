import type { ComponentChildren, JSX } from "preact";
import { useId } from "preact/hooks";

interface Props {
  title: string;
  note?: string;
  controls?: ComponentChildren;
  children: ComponentChildren;
}

export function Card({ title, note, controls, children }: Props): JSX.Element {
  const titleId = useId();
  return (
    <section class="card" aria-labelledby={titleId} tabIndex={-1}>
      <header>
        <div>
          <h2 id={titleId}>{title}</h2>
          {note && <p class="muted">{note}</p>}
        </div>
        {controls && <div class="controls">{controls}</div>}
      </header>
      {children}
    </section>
  );
}
