import type { ComponentChildren, JSX, TargetedSubmitEvent } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { useDialog, useHeldOpen } from "./dialog.tsx";
import { Notice } from "./notice.tsx";
import { useOverlays } from "./overlays.tsx";

/** What a form's controls held when it was sent. */
export interface Fields {
  /** Trimmed, and empty for a control that is absent or unticked. */
  text(name: string): string;
  all(name: string): string[];
}

interface Props {
  verb: string;
  isDestructive?: boolean;
  /**
   * Resolves to a sentence that says what was done, which closes the form's dialog, or to nothing,
   * which leaves it open. The form shows the message of a rejection.
   */
  onSubmit: (fields: Fields) => Promise<string | void>;
  children: ComponentChildren;
}

function readFields(form: HTMLFormElement): Fields {
  const data = new FormData(form);
  const all = (name: string): string[] => data.getAll(name).filter((it) => typeof it === "string");
  return { all, text: (name) => all(name)[0]?.trim() ?? "" };
}

export function Form({ verb, isDestructive, onSubmit, children }: Props): JSX.Element {
  const dialog = useDialog();
  const { announce } = useOverlays();
  const footer = useRef<HTMLElement>(null);
  const [isBusy, setBusy] = useState(false);
  const [error, setError] = useState<string>();
  useHeldOpen(isBusy);
  useLayoutEffect(() => {
    if (error) footer.current?.scrollIntoView({ block: "nearest" });
  }, [error]);

  async function submit(event: TargetedSubmitEvent<HTMLFormElement>): Promise<void> {
    event.preventDefault();
    if (isBusy) return;
    setBusy(true);
    setError(undefined);
    try {
      const outcome = await onSubmit(readFields(event.currentTarget));
      if (outcome) (dialog?.close ?? announce)(outcome);
    } catch (failure) {
      setError((failure as Error).message);
    }
    setBusy(false);
  }
  return (
    <form onSubmit={(event) => void submit(event)}>
      {children}
      <footer ref={footer}>
        {error && <Notice tone="bad">{error}</Notice>}
        {dialog && (
          <button type="button" aria-disabled={isBusy} onClick={() => isBusy || dialog.close()}>
            Back
          </button>
        )}
        <button class={isDestructive ? "primary bad" : "primary"} aria-busy={isBusy}>
          {verb}
        </button>
      </footer>
    </form>
  );
}
