import { useEffect, useState } from "preact/hooks";
import { useClient, type Client } from "../api/client.ts";

export const LIVE_MS = 2000;
export const CALM_MS = 5000;
const BACKOFF_MS_MAX = 30_000;

/** Neither member is set while it loads. After a failure, `data` is the last that came. */
export interface Polled<Data> {
  readonly data?: Data;
  readonly error?: string;
}

/**
 * Keeps what `path` answers fresh: every `everyMs` while the page is visible, and after each write.
 * `load` replaces the plain GET, and must depend on nothing that `path` does not name.
 */
export function usePoll<Data>(
  path: string,
  everyMs: number,
  load = (client: Client): Promise<Data> => client.read<Data>(path),
): Polled<Data> {
  const client = useClient();
  const [state, setState] = useState<Polled<Data> & { path: string }>({ path });

  useEffect(() => {
    let data: Data | undefined;
    let timer: number | undefined;
    let newest = 0;
    let failures = 0;

    async function poll(): Promise<void> {
      clearTimeout(timer);
      if (document.hidden) return;
      const turn = ++newest;
      const outcome: Polled<Data> = await load(client).then(
        (loaded) => ({ data: loaded }),
        (error: Error) => ({ data, error: error.message }),
      );
      // A slow answer from before a write must not replace one from after it.
      if (turn !== newest) return;
      data = outcome.data;
      failures = outcome.error === undefined ? 0 : failures + 1;
      setState({ ...outcome, path });
      timer = setTimeout(refresh, Math.min(everyMs * 2 ** failures, BACKOFF_MS_MAX));
    }
    const refresh = (): void => void poll();

    refresh();
    const unsubscribe = client.on("changed", refresh);
    document.addEventListener("visibilitychange", refresh);
    return () => {
      newest++;
      clearTimeout(timer);
      unsubscribe();
      document.removeEventListener("visibilitychange", refresh);
    };
  }, [client, path, everyMs]);

  return state.path === path ? state : {};
}
