import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { CallerFact } from "../../policy/condition.ts";
import { useKeys } from "../keys/all-keys.ts";
import { KeyOptions } from "../keys/key-options.tsx";
import { LimitForm, type Place } from "../limits/limit-form.tsx";
import { Field } from "../ui/field.tsx";
import type { Fields } from "../ui/form.tsx";
import { Picker } from "../ui/picker.tsx";
import { budgetName } from "./budget-name.ts";

const FACTS: Record<CallerFact, string> = { team: "Team", user: "User", key: "Key" };

export function NewBudget({ base }: { base: string }): JSX.Element {
  const [fact, setFact] = useState<CallerFact>("team");
  const { data: keys = [], error } = useKeys(base);

  function placeOf(fields: Fields): Place {
    const caller = fields.text("caller");
    if (caller.includes("*")) throw new Error("With a *, that is a pattern. Give one exact name.");
    const label = fact === "key" ? keys.find(({ id }) => id === caller)?.name : undefined;
    const name = fields.text("name") || budgetName(fact, caller, label);
    return { name, when: { [fact]: caller } };
  }

  return (
    <LimitForm base={base} author="own" initial={{ spend: "" }} placeOf={placeOf}>
      <div class="pair">
        <Field label="For one">
          <Picker label="For one" value={fact} options={FACTS} onPick={setFact} />
        </Field>
        {fact === "key" ? (
          <Field label="Which key" hint={error}>
            <select name="caller" required>
              <option value="" />
              <KeyOptions keys={keys} />
            </select>
          </Field>
        ) : (
          <Field label={`Which ${fact}`} hint="Exactly as its token or key has it.">
            <input name="caller" autocomplete="off" autocapitalize="off" required />
          </Field>
        )}
      </div>
      <Field label="Name" hint="Optional. A second limit for one caller needs one.">
        <input name="name" autocomplete="off" />
      </Field>
    </LimitForm>
  );
}
