import { createContext, type ComponentChildren, type JSX } from "preact";
import { useContext, useEffect, useLayoutEffect, useMemo, useState } from "preact/hooks";
import { focusNearest, focusTrail } from "../hooks/use-focus-rescue.ts";
import { Dialog } from "./dialog.tsx";

const OUTCOME_SHOWN_MS = 10_000;

interface Controls {
  readonly openDialog: (title: string, content: ComponentChildren, opener: HTMLElement) => void;
  /** Says what an action did, on the screen and to a screen reader. */
  readonly announce: (outcome: string) => void;
}

interface Opened {
  title: string;
  content: ComponentChildren;
  returnTo: HTMLElement[];
}

const OverlayContext = createContext<Controls>({ openDialog() {}, announce() {} });

export function useOverlays(): Controls {
  return useContext(OverlayContext);
}

/**
 * Shows the open dialog and the last action's outcome. They live here, above all that polls, so
 * that a dialog keeps the content it was opened with, whatever becomes of its button.
 */
export function Overlays({ children }: { children: ComponentChildren }): JSX.Element {
  const [opened, setOpened] = useState<Opened>();
  const [closed, setClosed] = useState<Opened>();
  const [outcome, setOutcome] = useState<{ text: string }>();
  const controls = useMemo<Controls>(
    () => ({
      openDialog(title, content, opener) {
        setOutcome(undefined);
        setOpened({ title, content, returnTo: focusTrail(opener) });
      },
      announce: (text) => setOutcome({ text }),
    }),
    [],
  );

  function close(text?: string): void {
    setClosed(opened);
    setOpened(undefined);
    if (text) controls.announce(text);
  }
  useLayoutEffect(() => {
    if (closed) focusNearest(closed.returnTo);
    setClosed(undefined);
  }, [closed]);
  useEffect(() => {
    const timer = setTimeout(() => setOutcome(undefined), OUTCOME_SHOWN_MS);
    return () => clearTimeout(timer);
  }, [outcome]);

  return (
    <OverlayContext.Provider value={controls}>
      {children}
      {opened && (
        <Dialog title={opened.title} onClosed={close}>
          {opened.content}
        </Dialog>
      )}
      <p class="outcome" role="status" aria-label="Outcome">
        {outcome?.text}
      </p>
    </OverlayContext.Provider>
  );
}
