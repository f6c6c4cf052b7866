import { useState } from "preact/hooks";

interface Action {
  readonly isBusy: boolean;
  readonly error: string | undefined;
  /** Does nothing while the previous work is under way. */
  readonly run: (work: () => Promise<unknown>) => void;
}

/** The progress and the failure of something that the user asked for. */
export function useAction(): Action {
  const [isBusy, setBusy] = useState(false);
  const [error, setError] = useState<string>();

  function run(work: () => Promise<unknown>): void {
    if (isBusy) return;
    setBusy(true);
    setError(undefined);
    work()
      .catch((failure: Error) => setError(failure.message))
      .finally(() => setBusy(false));
  }
  return { isBusy, error, run };
}
