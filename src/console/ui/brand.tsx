import type { JSX } from "preact";

export function Brand(): JSX.Element {
  return (
    <span class="brand">
      <svg viewBox="0 0 32 32" aria-hidden="true">
        <rect width="32" height="32" rx="8" />
        <path d="M9 7v9M23 7v9M9 11h14M9 16h14M6 23q2.5-3 5 0t5 0t5 0t5 0" />
      </svg>
      Sluicegate
    </span>
  );
}
