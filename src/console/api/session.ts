import { ApiError, Client } from "./client.ts";
import type { LimitSummary } from "./types.ts";

export interface Session {
  readonly client: Client;
  readonly isOperator: boolean;
  /** Who is signed in, in words. */
  readonly label: string;
}

/** Finds out whose credential was pasted, by asking as a tenant and then as the operator. */
export async function openSession(pasted: string): Promise<Session> {
  const credential = pasted.replace(/^Bearer\s+/i, "");
  if (/[^ -~]/.test(credential)) throw new Error("That has characters which no credential has.");
  const client = new Client(credential);
  try {
    const { user, manager } = await client.read<LimitSummary>("/v1/limits");
    const role = manager ? "Manager" : "User";
    return { client, isOperator: false, label: user ? `${user} · ${role}` : role };
  } catch (error) {
    if (!(error instanceof ApiError) || error.status !== 401) throw error;
    await client.read("/admin/tenants?limit=1").catch((asOperator: ApiError) => {
      throw [401, 404].includes(asOperator.status) ? error : asOperator;
    });
    return { client, isOperator: true, label: "Operator" };
  }
}
