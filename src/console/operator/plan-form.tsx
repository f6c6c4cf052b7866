import type { JSX } from "preact";
import { useClient } from "../api/client.ts";
import type { TenantSettings } from "../api/types.ts";
import { CALM_MS, usePoll } from "../hooks/use-poll.ts";
import { Field } from "../ui/field.tsx";
import { Form, type Fields } from "../ui/form.tsx";
import { Loaded } from "../ui/loaded.tsx";

interface Props {
  path: string;
}

export function PlanForm({ path }: Props): JSX.Element {
  const client = useClient();
  const polled = usePoll<TenantSettings>(path, CALM_MS);
  const assign = (fields: Fields): Promise<string> =>
    client
      .write("PATCH", path, { plan: fields.text("plan") || null })
      .then(() => "The assignment is saved.");
  return (
    <Loaded from={polled}>
      {({ plans, assigned_plan }) => (
        <Form verb="Assign" onSubmit={assign}>
          <Field label="Plan" hint="An assignment outranks the policy and the token's claim.">
            <select name="plan">
              <option value="">No assignment</option>
              {plans.map((plan) => (
                <option key={plan} selected={plan === assigned_plan}>
                  {plan}
                </option>
              ))}
            </select>
          </Field>
        </Form>
      )}
    </Loaded>
  );
}
