import type { ComponentChildren, JSX, TargetedSubmitEvent } from "preact";
import { useState } from "preact/hooks";
import { Notice } from "./notice.tsx";

/** What a form's controls held when it was sent. */
export interface Fields {
  /** Trimmed, and empty for a control that is absent or unticked. */
  text(name: string): string;
  all(name: string): string[];
}

interface Props {
  verb: string;
  isDestructive?: boolean;
  onSubmit: (fields: Fields) => Promise<unknown>;
  onCancel?: () => void;
  children: ComponentChildren;
}

function readFields(form: HTMLFormElement): Fields {
  const data = new FormData(form);
  const all = (name: string): string[] => data.getAll(name).filter((it) => typeof it === "string");
  return { all, text: (name) => all(name)[0]?.trim() ?? "" };
}

export function Form({ verb, isDestructive, onSubmit, onCancel, children }: Props): JSX.Element {
  const [isBusy, setBusy] = useState(false);
  const [error, setError] = useState<string>();

  function submit(event: TargetedSubmitEvent<HTMLFormElement>): void {
    event.preventDefault();
    if (isBusy) return;
    setBusy(true);
    setError(undefined);
    onSubmit(readFields(event.currentTarget))
      .catch((failure: Error) => setError(failure.message))
      .finally(() => setBusy(false));
  }
  return (
    <form onSubmit={submit}>
      {children}
      {error && <Notice tone="bad">{error}</Notice>}
      <footer>
        {onCancel && (
          <button type="button" onClick={onCancel}>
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
