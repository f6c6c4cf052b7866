import * as z from "zod/mini";
import { limit } from "./plans.ts";
import { rule } from "./shared.ts";

const METERS = ["requests", "concurrent", "tokens", "spend"] as const;
/** The facts that mean the same for every tenant, as a user's name does not. */
const SHARED_FACTS = ["route", "path", "method", "rpc", "tool", "model", "plan"];

/** One limit of `[limits]`. */
export const globalLimit = z.lazy(() =>
  limit.def.getter().check(
    z.refine(
      (it) => METERS.some((meter) => it[meter] !== undefined),
      rule(`is over all tenants, so its meter must be one of ${METERS.join(", ")}`),
    ),
    z.refine(
      ({ per }) => !Array.isArray(per) || per.every((by) => by === "tenant"),
      rule("cannot divide a limit over all tenants; remove it, or move the limit to a plan", "per"),
    ),
    z.refine(
      (it) => it.overflow === undefined,
      rule("is for a plan's limits only; remove it", "overflow"),
    ),
    z.refine(
      (it) => Object.keys(it.when ?? {}).every((fact) => SHARED_FACTS.includes(fact)),
      rule(`is over all tenants, so it may ask only for ${SHARED_FACTS.join(", ")}`, "when"),
    ),
  ),
);
