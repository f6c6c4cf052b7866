import type { JSX } from "preact";
import { Field } from "../ui/field.tsx";
import type { Fields } from "../ui/form.tsx";

/** A time as a `datetime-local` control takes it: in the viewer's zone, to the minute. */
function localText(iso: string | undefined): string {
  if (!iso) return "";
  const time = new Date(iso);
  return new Date(time.getTime() - time.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

export function ExpiryField({ initial }: { initial?: string }): JSX.Element {
  return (
    <Field label="Ends" hint="Optional, in your time zone. Then the plan applies again.">
      <input name="ends" type="datetime-local" defaultValue={localText(initial)} />
    </Field>
  );
}

/** An expiry that was left alone keeps its seconds. */
export function readExpiry(fields: Fields, initial?: string): string | undefined {
  const text = fields.text("ends");
  if (text === localText(initial)) return initial;
  return text ? new Date(text).toISOString() : undefined;
}
