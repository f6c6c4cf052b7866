import { useEffect } from "preact/hooks";

/** `element`, then the card and the page around it: where the focus goes, in order of choice. */
export function focusTrail(element: HTMLElement): HTMLElement[] {
  const around = element.parentElement?.closest<HTMLElement>("[tabindex]");
  return around ? [element, ...focusTrail(around)] : [element];
}

export function focusNearest(trail: HTMLElement[]): void {
  trail.find(({ isConnected }) => isConnected)?.focus({ preventScroll: true });
}

/** When the focused element goes, as a revoked key's button does, focuses what was around it. */
export function useFocusRescue(): void {
  useEffect(() => {
    let trail: HTMLElement[] = [];
    const remember = ({ target }: FocusEvent): void => {
      if (target instanceof HTMLElement) trail = focusTrail(target);
    };
    const observer = new MutationObserver(() => {
      if (document.activeElement === document.body && !trail[0]?.isConnected) focusNearest(trail);
    });
    addEventListener("focusin", remember);
    observer.observe(document.body, { childList: true, subtree: true });
    return () => {
      removeEventListener("focusin", remember);
      observer.disconnect();
    };
  }, []);
}
