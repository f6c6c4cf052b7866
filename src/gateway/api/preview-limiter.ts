import type { Route } from "../../policy/policy.ts";
import type { Preview } from "../../state/tenant/admin-rpc.ts";
import { SUSPENDED } from "../../state/tenant/rpc.ts";
import { withGlobalLimits } from "../admission/global-limits.ts";
import { FREE_GRANT, type Limiter } from "../admission/limiter.ts";
import { enterGlobal } from "./admin-limits.ts";
import type { TenantInput } from "./endpoint.ts";
import { withJobCounts } from "./limit-view.ts";

/** A limiter that charges nothing. It asks the tenant's object what would happen, and adds the limits to `seen`. */
export function previewLimiter(input: TenantInput, route: Route, seen: Preview["limits"]): Limiter {
  const { admin } = input;
  return {
    isPlanStale: () => Promise.resolve(false),
    async acquire({ descriptor }) {
      const { namedIds } = descriptor;
      seen.length = 0;
      // A request goes on to whichever fallback made its ids. A pool asks for each member in turn.
      const fixed = route.targets.filter(({ pool }) => !pool).map(({ upstream }) => upstream.name);
      const upstreams = [...(namedIds?.upstreams ?? []), ...fixed];
      const place = namedIds && (await admin.findUnowned({ ...namedIds, upstreams }));
      if (place !== undefined) return { kind: "unowned", place };
      const [preview, overview] = await Promise.all([admin.preview(descriptor), admin.overview()]);
      for (const it of await withJobCounts(input, preview.limits))
        seen.push({ ...it, refuses: it.refuses || (it.meter === "jobs" && it.remaining === 0) });
      const [longest, ...others] = preview.violations;
      if (overview.isSuspended) return SUSPENDED;
      if (!longest) return { ...FREE_GRANT, ownsIds: true, outputCap: preview.outputCap };
      return { kind: "refused", readings: [], violations: [longest, ...others] };
    },
  };
}

/** The same under `[limits]`, which are added to `seen`. */
export function withGlobalPreview(
  own: Limiter,
  input: TenantInput,
  seen: Preview["limits"],
): Limiter {
  const { globalPlans } = input.gateway.policy;
  const global: Limiter = {
    ...own,
    async acquire({ descriptor }) {
      const preview = await (await enterGlobal(input))?.preview(descriptor);
      seen.push(...(preview?.limits ?? []));
      const [longest, ...others] = preview?.violations ?? [];
      if (!longest) return { ...FREE_GRANT, outputCap: preview?.outputCap };
      return { kind: "refused", readings: [], violations: [longest, ...others] };
    },
  };
  return globalPlans ? withGlobalLimits(own, global, globalPlans) : own;
}
