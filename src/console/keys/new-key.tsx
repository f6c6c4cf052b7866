import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { useClient } from "../api/client.ts";
import { Field } from "../ui/field.tsx";
import { Form, type Fields } from "../ui/form.tsx";
import { createKey } from "./create.ts";
import { ShownOnce } from "./shown-once.tsx";

interface Props {
  path: string;
}

export function NewKey({ path }: Props): JSX.Element {
  const client = useClient();
  const [secret, setSecret] = useState<string>();

  async function create(fields: Fields): Promise<void> {
    const wanted = {
      name: fields.text("name"),
      user: fields.text("user") || undefined,
      team: fields.text("team") || undefined,
      manage: fields.text("manage") !== "",
      expires_in: fields.text("lifetime") || undefined,
    };
    setSecret(await createKey(client, path, wanted));
  }

  if (secret) return <ShownOnce secret={secret} />;
  return (
    <Form verb="Create key" onSubmit={create}>
      <Field label="Name">
        <input name="name" autocomplete="off" required />
      </Field>
      <div class="pair">
        <Field label="User" hint="Optional. Limits per user count it.">
          <input name="user" autocomplete="off" />
        </Field>
        <Field label="Team" hint="Optional. Its team's budget counts it.">
          <input name="team" autocomplete="off" />
        </Field>
      </div>
      <Field label="Expires">
        <select name="lifetime">
          <option value="">As late as it may</option>
          <option value="1day">In a day</option>
          <option value="30day">In 30 days</option>
          <option value="90day">In 90 days</option>
        </select>
      </Field>
      <label class="tick">
        <input name="manage" type="checkbox" /> May manage limits, keys and streams
      </label>
    </Form>
  );
}
