import type { JSX } from "preact";
import { AuditLog } from "../audit/audit-log.tsx";
import { Card } from "../ui/card.tsx";
import type { Scope } from "./scope.ts";

export function Audit({ base }: Scope): JSX.Element {
  return (
    <Card title="Audit log" note="Newest first.">
      <AuditLog path={`${base}/audit`} />
    </Card>
  );
}
