import type { JSX } from "preact";
import { useClient } from "../api/client.ts";
import { withQuery } from "../api/paths.ts";
import type { Key } from "../api/types.ts";
import { ConfirmButton } from "../ui/confirm-button.tsx";
import { DialogButton } from "../ui/dialog-button.tsx";
import { Field } from "../ui/field.tsx";
import { Form, type Fields } from "../ui/form.tsx";

export function KeyActions({ apiKey, path }: { apiKey: Key; path: string }): JSX.Element {
  const client = useClient();
  const name = apiKey.name ?? apiKey.id;

  async function move(fields: Fields): Promise<string> {
    const team = fields.text("team");
    await client.write("PATCH", path, { team: team || null });
    return `Key ${name} is in ${team ? `team ${team}` : "no team"}.`;
  }
  async function revoke(fields: Fields): Promise<string> {
    const descendants = fields.text("descendants");
    if (!(await client.remove(withQuery(path, { descendants }))))
      return `Key ${name} was already revoked.`;
    return `Key ${name} is revoked${descendants && ", with every key that came of it"}.`;
  }

  return (
    <>
      {!apiKey.expired && (
        <DialogButton label="Move" title={`Move key ${name}`} look="quiet">
          <Form verb="Move" onSubmit={move}>
            <Field
              label="Team"
              hint="Empty for none. What the key has spent stays with its old team."
            >
              <input name="team" defaultValue={apiKey.team} autocomplete="off" />
            </Field>
          </Form>
        </DialogButton>
      )}
      <ConfirmButton
        verb="Revoke"
        subject={`key ${name}`}
        consequence={
          apiKey.expired
            ? "It is refused already, and now leaves this list."
            : "Its next request is refused and its open streams end. Jobs that it submitted still run. This cannot be undone."
        }
        onConfirm={revoke}
      >
        {apiKey.manage && (
          <label class="tick">
            <input name="descendants" type="checkbox" value="revoke" />
            Also revoke every key that came of it, as after a leak
          </label>
        )}
      </ConfirmButton>
    </>
  );
}
