import type { JSX } from "preact";
import { AuditLog } from "../audit/audit-log.tsx";
import { DialogButton } from "../ui/dialog-button.tsx";
import { useDialog } from "../ui/dialog.tsx";

interface Props {
  /** The path of what the log is about. */
  path: string;
  subject: string;
  look?: string;
}

function Log({ path }: Pick<Props, "path">): JSX.Element {
  const dialog = useDialog();
  return (
    <div class="stack">
      <AuditLog path={`${path}/audit`} />
      <footer>
        <button onClick={() => dialog?.close()}>Back</button>
      </footer>
    </div>
  );
}

export function AuditButton({ path, subject, look }: Props): JSX.Element {
  return (
    <DialogButton label="Audit" title={`Audit log of ${subject}`} look={look}>
      <Log path={path} />
    </DialogButton>
  );
}
