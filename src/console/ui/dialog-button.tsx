import type { ComponentChildren, JSX } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";

interface Props {
  label: string;
  /** Of the dialog. It also tells a screen reader which of many like buttons this is. */
  title: string;
  look?: string;
  children: (close: () => void) => ComponentChildren;
}

/** A button that opens a modal dialog. The browser keeps the focus inside it. */
export function DialogButton({ label, title, look, children }: Props): JSX.Element {
  const [isOpen, setOpen] = useState(false);
  const ref = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  // Closing, unlike removing, gives the focus back to where it came from.
  const close = (): void => ref.current?.close();
  useLayoutEffect(() => ref.current?.showModal(), [isOpen]);
  return (
    <>
      <button class={look} aria-label={title} aria-haspopup="dialog" onClick={() => setOpen(true)}>
        {label}
      </button>
      {isOpen && (
        <dialog ref={ref} aria-labelledby={titleId} onClose={() => setOpen(false)}>
          <h2 id={titleId}>{title}</h2>
          {children(close)}
        </dialog>
      )}
    </>
  );
}
