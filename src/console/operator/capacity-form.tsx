import type { JSX } from "preact";
import { useRef } from "preact/hooks";
import { useClient, type ApiError } from "../api/client.ts";
import type { Upstream } from "../api/types.ts";
import { Field } from "../ui/field.tsx";
import { Form, type Fields } from "../ui/form.tsx";

const MEMBERS = [
  ["requests", "Requests", "Such as 600/min"],
  ["tokens", "Tokens", "Such as 200k/min"],
  ["spend", "Spend", "Such as 50/day"],
  ["concurrent", "Concurrent", "Calls at once"],
] as const;

/** What is not a whole number goes as it was typed, so that the gateway says what is wrong with it. */
function valueOf(member: string, text: string): string | number | null {
  if (text === "") return null;
  return member === "concurrent" && /^\d+$/.test(text) ? Number(text) : text;
}

export function CapacityForm({
  path,
  upstream,
}: {
  path: string;
  upstream: Upstream;
}): JSX.Element {
  const client = useClient();
  const { name, capacity = {} } = upstream;
  /** The fields of saves whose answers were lost, which may no longer be what the form opened with. */
  const inDoubt = useRef(new Set<string>()).current;

  // Only what was edited is sent. The rest would become overrides, and outlast the policy's next change.
  async function save(fields: Fields): Promise<string> {
    const changes = MEMBERS.map(([member]) => member)
      .filter(
        (member) => inDoubt.has(member) || fields.text(member) !== String(capacity[member] ?? ""),
      )
      .map((member) => [member, valueOf(member, fields.text(member))] as const);
    if (changes.length === 0) return `The capacity of ${name} is unchanged.`;
    await client
      .write("PATCH", path, { capacity: Object.fromEntries(changes) })
      .catch((failure: ApiError) => {
        if (failure.status !== 400) for (const [member] of changes) inDoubt.add(member);
        throw failure;
      });
    return `The capacity of ${name} is saved.`;
  }
  return (
    <Form verb="Save capacity" onSubmit={save}>
      <p>
        What you change outlasts deploys. Empty a field to go back to the policy's value. To stop
        traffic, pause the upstream.
      </p>
      <div class="pair">
        {MEMBERS.map(([member, label, hint]) => (
          <Field key={member} label={label} hint={hint}>
            <input
              name={member}
              defaultValue={String(capacity[member] ?? "")}
              autocapitalize="off"
              inputMode={member === "concurrent" ? "numeric" : "text"}
            />
          </Field>
        ))}
      </div>
    </Form>
  );
}
