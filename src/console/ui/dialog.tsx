import { createContext, type ComponentChildren, type JSX } from "preact";
import { useContext, useId, useLayoutEffect, useRef } from "preact/hooks";

interface Controls {
  /** `outcome` says what was done, and is shown once the dialog has gone. */
  readonly close: (outcome?: string) => void;
  /** Keeps the user from dismissing the dialog, until the returned function is called. */
  readonly hold: () => () => void;
}

const DialogContext = createContext<Controls | undefined>(undefined);

/** The dialog that a component is in, if any. */
export function useDialog(): Controls | undefined {
  return useContext(DialogContext);
}

/** While `isHeld`, Escape and the browser's Back leave the dialog open, and leaving the page asks first. */
export function useHeldOpen(isHeld: boolean): void {
  const dialog = useDialog();
  useLayoutEffect(() => (isHeld ? dialog?.hold() : undefined), [isHeld]);
}

/** The rest of a double click, or of a held Enter, would press whatever has come up under it. */
function ignoreRepeat(event: MouseEvent | KeyboardEvent): void {
  const isRepeat = "key" in event ? event.repeat && event.key === "Enter" : event.detail > 1;
  if (!isRepeat || ("button" in event && !(event.target instanceof HTMLButtonElement))) return;
  event.preventDefault();
  event.stopPropagation();
}

interface Props {
  title: string;
  onClosed: (outcome?: string) => void;
  children: ComponentChildren;
}

/** A modal dialog. The browser keeps the focus inside it. */
export function Dialog({ title, onClosed, children }: Props): JSX.Element {
  const ref = useRef<HTMLDialogElement>(null);
  const holds = useRef(0);
  const titleId = useId();

  function hold(): () => void {
    holds.current++;
    return () => holds.current--;
  }
  function preventIfHeld(event: Event): void {
    if (holds.current > 0) event.preventDefault();
  }
  // A browser closes a dialog at the second Escape, whatever its page says.
  function dismiss(event: Event): void {
    event.preventDefault();
    if (!ref.current) return;
    if (holds.current === 0) onClosed();
    else if (!ref.current.open) ref.current.showModal();
  }
  useLayoutEffect(() => {
    ref.current?.showModal();
    addEventListener("hashchange", dismiss);
    addEventListener("beforeunload", preventIfHeld);
    return () => {
      removeEventListener("hashchange", dismiss);
      removeEventListener("beforeunload", preventIfHeld);
    };
  }, []);

  return (
    <dialog
      ref={ref}
      aria-labelledby={titleId}
      onCancel={dismiss}
      onClose={dismiss}
      onClickCapture={ignoreRepeat}
      onKeyDownCapture={ignoreRepeat}
    >
      <h2 id={titleId}>{title}</h2>
      <DialogContext.Provider value={{ close: onClosed, hold }}>{children}</DialogContext.Provider>
    </dialog>
  );
}
