import { describeError, Refusal } from "../../lib/http/refusal.ts";
import { isOverloaded } from "../../runtime/objects.ts";
import type { Scope } from "../request/scope.ts";
import { FREE_GRANT, type Limiter } from "./limiter.ts";

export function limiterUnavailable(error: unknown): Refusal {
  const details = { retryAfterMs: 1000, cause: describeError(error) };
  return isOverloaded(error)
    ? new Refusal("overloaded", "The limiter is overloaded. Retry in 1 s.", details)
    : new Refusal("limiter_unavailable", "The limiter cannot be reached. Retry in 1 s.", details);
}

/** Applies `on_error` to an object's failure. Returns the refusal, or nothing if the request goes on. */
export function refuseOnError(
  error: unknown,
  mayAdmit: boolean,
  scope: Scope,
): Refusal | undefined {
  // Admitting past an overloaded object would let a flood open the gate.
  if (!mayAdmit || isOverloaded(error)) return limiterUnavailable(error);
  scope.note({ isUnlimited: true });
  scope.addToLog({ cause: describeError(error) });
  return undefined;
}

/** Wraps a limiter so that its failure becomes a refusal, or under `on_error = "admit"` a free grant. */
export function withOnError(inner: Limiter): Limiter {
  return {
    ...inner,
    acquire: (request, scope) =>
      inner.acquire(request, scope).catch((error: unknown) => {
        // Only the object can confirm an API key.
        const mayAdmit = request.admitsOnError && request.descriptor.keyHash === undefined;
        const refusal = refuseOnError(error, mayAdmit, scope);
        return refusal ? { kind: "unavailable", refusal } : { ...FREE_GRANT, isUnlimited: true };
      }),
  };
}
