import type { JSX } from "preact";
import type { Key } from "../api/types.ts";

/** The options of a `select` whose value is a key's id. */
export function KeyOptions({ keys }: { keys: Key[] }): JSX.Element {
  return (
    <>
      {keys.map(({ id, name }) => (
        <option key={id} value={id}>
          {name ? `${name} (${id})` : id}
        </option>
      ))}
    </>
  );
}
