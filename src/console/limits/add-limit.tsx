import type { JSX } from "preact";
import type { Scope } from "../tenant/scope.ts";
import { DialogButton } from "../ui/dialog-button.tsx";
import { Field } from "../ui/field.tsx";
import { LimitForm } from "./limit-form.tsx";

export function AddLimit({ base, isOperator }: Scope): JSX.Element {
  return (
    <DialogButton label="Add limit" title="Add limit">
      <LimitForm
        base={base}
        author={isOperator ? "operator" : "own"}
        initial={{}}
        placeOf={(fields) => ({ name: fields.text("name") })}
      >
        <Field label="Name">
          <input name="name" autocomplete="off" required />
        </Field>
      </LimitForm>
    </DialogButton>
  );
}
