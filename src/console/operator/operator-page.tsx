import type { JSX } from "preact";
import { ExportButton } from "../usage/export.tsx";
import { GlobalLimits } from "./global-limits.tsx";
import { Tenants } from "./tenants.tsx";
import { Upstreams } from "./upstreams.tsx";

export function OperatorPage(): JSX.Element {
  return (
    <>
      <div class="heading">
        <h1>Gateway</h1>
        <div class="controls">
          <ExportButton path="/admin/usage" />
        </div>
      </div>
      <Upstreams />
      <GlobalLimits />
      <Tenants />
    </>
  );
}
