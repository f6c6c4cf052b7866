const PULSE_MS = 500;

type Start = (action: () => void, delayMs?: number) => number;

/**
 * Returns a count that rises at least twice a second while any timer is pending, and not otherwise.
 *
 * The runtime drops a finished request's timers without a word, so a list of those not yet cleared
 * would prove nothing. Each has a pulse beside it instead, which lives and dies as it does.
 */
export function watchTimers(): () => number {
  const timeout: Start = setTimeout.bind(globalThis);
  const interval: Start = setInterval.bind(globalThis);
  const clear = clearTimeout.bind(globalThis);
  const wait = scheduler.wait.bind(scheduler);
  let signals = 0;

  const startPulse = (delayMs = 0): number | null => {
    signals++;
    return delayMs > PULSE_MS ? interval(() => signals++, PULSE_MS) : null;
  };
  const watched = (start: Start) => (action: () => void, delayMs?: number) => {
    const pulse = startPulse(delayMs);
    const timer = start(() => {
      signals++;
      if (start === timeout) clear(pulse);
      action();
    }, delayMs);
    return [timer, pulse];
  };
  const clearBoth = (handles?: (number | null)[] | null): void => handles?.forEach(clear);

  Object.assign(globalThis, {
    setTimeout: watched(timeout),
    setInterval: watched(interval),
    clearTimeout: clearBoth,
    clearInterval: clearBoth,
  });
  scheduler.wait = (delayMs, options) => {
    const pulse = startPulse(delayMs);
    return wait(delayMs, options).finally(() => clear(pulse));
  };
  return () => signals;
}
