import type { ComponentChildren, JSX } from "preact";
import { DialogButton } from "./dialog-button.tsx";
import { Form, type Fields } from "./form.tsx";

interface Props {
  verb: string;
  /** What the verb acts on, such as `key ci`. */
  subject: string;
  consequence: string;
  isDestructive?: boolean;
  look?: string;
  /** Resolves to a sentence that says what was done. */
  onConfirm: (fields: Fields) => Promise<string>;
  /** Controls that refine the action. */
  children?: ComponentChildren;
}

export function ConfirmButton(props: Props): JSX.Element {
  const { verb, subject, consequence, isDestructive = true, look = "quiet", onConfirm } = props;
  return (
    <DialogButton label={verb} title={`${verb} ${subject}`} look={look}>
      <Form verb={verb} isDestructive={isDestructive} onSubmit={onConfirm}>
        <p>{consequence}</p>
        {props.children}
      </Form>
    </DialogButton>
  );
}
