import type { ComponentChildren, JSX } from "preact";
import { useOverlays } from "./overlays.tsx";

interface Props {
  label: string;
  /** Of the dialog. It also tells a screen reader which of many like buttons this is. */
  title: string;
  look?: string;
  /** The dialog's content. It keeps the props that it had when the button was pressed. */
  children: ComponentChildren;
}

export function DialogButton({ label, title, look, children }: Props): JSX.Element {
  const { openDialog } = useOverlays();
  return (
    <button
      class={look}
      aria-label={title}
      aria-haspopup="dialog"
      onClick={(event) => openDialog(title, children, event.currentTarget)}
    >
      {label}
    </button>
  );
}
