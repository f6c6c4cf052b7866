import type { Client } from "../api/client.ts";
import { member } from "../api/paths.ts";
import type { LimitDefinition } from "../api/types.ts";

/** Whose limit is written. A tenant can remove its own, and not the operator's. */
export type Author = "own" | "operator";

export const EXPLANATIONS: Record<Author, string> = {
  own: "An own limit applies on top of the plan's, so it can only tighten.",
  operator: "It replaces the plan's limit of this name, up or down. Only you can remove it.",
};

interface Change {
  author: Author;
  name: string;
  /** Null removes the limit. */
  definition: LimitDefinition | null;
  expiresAt?: string;
}

export function saveLimit(client: Client, base: string, change: Change): Promise<unknown> {
  const { author, name, definition, expiresAt } = change;
  if (author === "operator") {
    const override = definition && { ...definition, expires_at: expiresAt };
    return client.write("PATCH", base, { limits: { [name]: override } });
  }
  const path = member(`${base}/limits`, name);
  return definition ? client.write("PUT", path, definition) : client.write("DELETE", path);
}
