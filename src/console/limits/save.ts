import { ApiError, type Client } from "../api/client.ts";
import { member } from "../api/paths.ts";
import type { LimitDefinition } from "../api/types.ts";
import { describeDefinition } from "./describe-definition.ts";

/** Whose limit is written. A tenant can remove its own, and not the operator's. */
export type Author = "own" | "operator";

interface Change {
  author: Author;
  name: string;
  /** Null removes the limit or the override, and false drops the plan's limit. */
  definition: LimitDefinition | null | false;
  /** Of the limit that the change is meant to replace. Without one, the name must be free. */
  version?: string;
  expiresAt?: string;
}

/** A change that was not made, because its name has a limit that its author has not seen. */
export class Conflict extends Error {
  readonly limitName: string;
  /** Of that limit. Absent if the limit is gone. */
  readonly version: string | undefined;

  constructor(limitName: string, { message, problem }: ApiError) {
    const current = problem.current as
      | { version: string; definition: LimitDefinition | false }
      | undefined;
    const terms = current?.definition ? describeDefinition(current.definition) : "dropped";
    super(`${message}${current ? ` It is ${terms}.` : ""} Nothing was changed.`);
    this.limitName = limitName;
    this.version = current?.version;
  }
}

function send(client: Client, base: string, change: Change): Promise<unknown> {
  const { author, name, definition, version, expiresAt } = change;
  if (author === "operator") {
    const override = definition && { ...definition, expires_at: expiresAt };
    const body = { limits: { [name]: override }, if_match: { [name]: version ?? null } };
    return client.write("PATCH", base, body);
  }
  const path = member(`${base}/limits`, name);
  const headers: HeadersInit = version ? { "if-match": `"${version}"` } : { "if-none-match": "*" };
  return client.write(definition ? "PUT" : "DELETE", path, definition || undefined, headers);
}

export async function saveLimit(client: Client, base: string, change: Change): Promise<void> {
  await send(client, base, change).catch((error: unknown) => {
    throw error instanceof ApiError && error.status === 412
      ? new Conflict(change.name, error)
      : error;
  });
}
