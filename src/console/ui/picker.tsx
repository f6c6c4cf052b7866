import type { JSX } from "preact";

interface Props<Value extends string> {
  label: string;
  value: Value;
  /** The wording of each value. */
  options: Record<Value, string>;
  onPick: (value: Value) => void;
}

export function Picker<Value extends string>(props: Props<Value>): JSX.Element {
  const { label, value, options, onPick } = props;
  return (
    <select
      aria-label={label}
      value={value}
      onChange={(event) => onPick(event.currentTarget.value as Value)}
    >
      {Object.entries<string>(options).map(([option, wording]) => (
        <option key={option} value={option}>
          {wording}
        </option>
      ))}
    </select>
  );
}
