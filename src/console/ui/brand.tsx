import type { JSX } from "preact";

export function Brand(): JSX.Element {
  return (
    <span class="brand">
      <svg viewBox="0 0 32 32" aria-hidden="true">
        <rect width="32" height="32" rx="8" />
        <path d="M7 8h18M7 10h18M7 12h18M7 18q2.25-3 4.5 0t4.5 0t4.5 0t4.5 0M7 24q2.25-3 4.5 0t4.5 0t4.5 0t4.5 0" />
      </svg>
      Sluicegate
    </span>
  );
}
