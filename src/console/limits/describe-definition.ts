import type { LimitDefinition } from "../api/types.ts";
import { meterOf } from "./definition.ts";

/** All that a written limit says, such as `60 requests/min, burst 20, per user, tool search`. */
export function describeDefinition(definition: LimitDefinition): string {
  const { algorithm, burst, wait, per = [], when = {}, mode, overflow } = definition;
  const meter = meterOf(definition);
  const divisions = [per].flat().filter((dimension) => dimension !== "tenant");
  return [
    String(definition[meter]).replace(/\s*(?=\/|$)/, ` ${meter}`),
    algorithm,
    burst && `burst ${burst}`,
    wait && `wait ${wait}`,
    divisions.length > 0 && `per ${divisions.join(" and ")}`,
    ...Object.entries(when).map(
      ([fact, patterns]) => patterns && `${fact} ${[patterns].flat().join(" or ")}`,
    ),
    mode === "shadow" && mode,
    overflow && `then from ${overflow}`,
  ]
    .filter(Boolean)
    .join(", ");
}
