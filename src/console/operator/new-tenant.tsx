import type { JSX } from "preact";
import { REGIONS } from "../../lib/util/locations.ts";
import { useClient } from "../api/client.ts";
import { member, withQuery } from "../api/paths.ts";
import { Field } from "../ui/field.tsx";
import { Form, type Fields } from "../ui/form.tsx";

/** Lists a tenant, with a location, since the first call about it decides where its objects live. */
export function NewTenant({ id: suggested }: { id?: string }): JSX.Element {
  const client = useClient();
  async function open(fields: Fields): Promise<string> {
    const id = fields.text("id");
    const path = withQuery(member("/admin/tenants", id), { location: fields.text("region") });
    await client.write("PATCH", path, {});
    location.hash = member("#/tenants", id);
    return `Tenant ${id} is set up.`;
  }
  return (
    <Form verb="Set up" onSubmit={open}>
      <Field label="Id">
        <input name="id" defaultValue={suggested} autocapitalize="off" required />
      </Field>
      <Field
        label="Where its callers are"
        hint="Its counts are kept there for good. A tenant that was set up or has called before stays where it is."
      >
        <select name="region">
          <option value="">As the policy says, or else near me</option>
          {Object.entries(REGIONS).map(([hint, region]) => (
            <option key={hint} value={hint}>
              {hint}: {region}
            </option>
          ))}
        </select>
      </Field>
    </Form>
  );
}
