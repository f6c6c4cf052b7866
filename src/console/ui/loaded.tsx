import type { ComponentChildren, JSX } from "preact";
import type { Polled } from "../hooks/use-poll.ts";
import { Notice } from "./notice.tsx";

interface Props<Data> {
  from: Polled<Data>;
  children: (data: Data) => ComponentChildren;
}

/** Shows a placeholder until the data comes, and keeps the last data in view through a failure. */
export function Loaded<Data>({ from: { data, error }, children }: Props<Data>): JSX.Element {
  const isLoading = data === undefined && error === undefined;
  return (
    <>
      {error && (
        <Notice tone="bad">
          {error} {data !== undefined && "This may be out of date. "}Trying again shortly.
        </Notice>
      )}
      {isLoading && <div class="skeleton" role="status" aria-label="Loading" />}
      {data !== undefined && children(data)}
    </>
  );
}
