import type { JSX } from "preact";
import { DialogButton } from "./dialog-button.tsx";
import { Form } from "./form.tsx";

interface Props {
  verb: string;
  /** What the verb acts on, such as `key ci`. */
  subject: string;
  consequence: string;
  isDestructive?: boolean;
  look?: string;
  onConfirm: () => Promise<unknown>;
}

export function ConfirmButton(props: Props): JSX.Element {
  const { verb, subject, consequence, isDestructive = true, look = "quiet", onConfirm } = props;
  return (
    <DialogButton label={verb} title={`${verb} ${subject}`} look={look}>
      {(close) => (
        <Form
          verb={verb}
          isDestructive={isDestructive}
          onSubmit={() => onConfirm().then(close)}
          onCancel={close}
        >
          <p>{consequence}</p>
        </Form>
      )}
    </DialogButton>
  );
}
