import type { JSX } from "preact";
import { useClient } from "../api/client.ts";
import type { TenantSettings } from "../api/types.ts";
import { CALM_MS, usePoll } from "../hooks/use-poll.ts";
import { Field } from "../ui/field.tsx";
import { Form, type Fields } from "../ui/form.tsx";
import { Loaded } from "../ui/loaded.tsx";

interface Props {
  path: string;
  tenant: string;
}

export function PlanForm({ path, tenant }: Props): JSX.Element {
  const client = useClient();
  const polled = usePoll<TenantSettings>(path, CALM_MS);
  async function assign(fields: Fields): Promise<string> {
    const plan = fields.text("plan");
    await client.write("PATCH", path, { plan: plan || null });
    return `Tenant ${tenant} is assigned ${plan ? `the plan ${plan}` : "no plan"}.`;
  }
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
