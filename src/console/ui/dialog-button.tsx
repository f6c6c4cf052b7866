import type { ComponentChildren, JSX } from "preact";
import { useState } from "preact/hooks";
import { Dialog } from "./dialog.tsx";

interface Props {
  label: string;
  /** Of the dialog. It also tells a screen reader which of many like buttons this is. */
  title: string;
  look?: string;
  children: (close: () => void) => ComponentChildren;
}

export function DialogButton({ label, title, look, children }: Props): JSX.Element {
  const [isOpen, setOpen] = useState(false);
  const close = (): void => setOpen(false);
  return (
    <>
      <button class={look} aria-label={title} aria-haspopup="dialog" onClick={() => setOpen(true)}>
        {label}
      </button>
      {isOpen && (
        <Dialog title={title} onClose={close}>
          {children(close)}
        </Dialog>
      )}
    </>
  );
}
