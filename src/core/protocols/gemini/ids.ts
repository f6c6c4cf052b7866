import type { IdKind } from "../llm/grammar.ts";
import { providerId, recordsIn, type IdGrammar } from "../llm/made-ids.ts";

export function idKindOf(name: string): IdKind | undefined {
  return name === "continuationToken" ? "token" : undefined;
}

/** The tokens with which a long answer is continued. */
export const ids: IdGrammar = {
  shape: { candidates: { "*": { continuationToken: "id" } } },
  idsIn: ({ candidates }) =>
    recordsIn(candidates).map(({ continuationToken }) => providerId("token", continuationToken)),
};
