import type { JSX } from "preact";
import { GlobalLimits } from "./global-limits.tsx";
import { Tenants } from "./tenants.tsx";
import { Upstreams } from "./upstreams.tsx";

export function OperatorPage(): JSX.Element {
  return (
    <>
      <div class="heading">
        <h1>Gateway</h1>
      </div>
      <Upstreams />
      <GlobalLimits />
      <Tenants />
    </>
  );
}
