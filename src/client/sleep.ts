/** The longest delay that `setTimeout` takes. A longer one would fire at once. */
const TIMER_MS_MAX = 2 ** 31 - 1;

/** Waits for `ms`. On an abort it rejects with the signal's reason, as `fetch` does. */
export async function sleep(ms: number, signal?: AbortSignal | null): Promise<void> {
  signal?.throwIfAborted();
  await new Promise<void>((resolve) => {
    const timer = setTimeout(wake, Math.min(ms, TIMER_MS_MAX));
    function wake(): void {
      clearTimeout(timer);
      signal?.removeEventListener("abort", wake);
      resolve();
    }
    signal?.addEventListener("abort", wake);
  });
  signal?.throwIfAborted();
}
