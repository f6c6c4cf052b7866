/** Where the names beyond a bound are counted. */
export const OTHER = "other";
export const REFUSAL_NAMES_MAX = 16;

/** What some requests came to. It is plain JSON, and no name is ever a property. */
export interface Counts {
  requests: number;
  refused: number;
  refusals: [name: string, count: number][];
  successes: number;
  tokens: number;
  /** The money spent, in nanos. */
  spend: number;
}

/** Counts as a report gives them. */
export interface Sum extends Counts {
  /** `spend`, which a number holds exactly only up to nine million. An object of release 0.1 gives none. */
  readonly exactSpend?: bigint;
}

/** How one request, or one attempt of a job, ended. */
export interface Ending {
  /** Whether it counts as a request. A job's attempt does not, as its submission did. */
  readonly isRequest: boolean;
  /** What refused the request: a limit's name, else the refusal's code. */
  readonly refusedBy?: string;
  readonly isSuccess: boolean;
  readonly tokens?: number;
  /** The money spent, in nanos. */
  readonly spend?: number;
}

export function noCounts(): Counts {
  return { requests: 0, refused: 0, refusals: [], successes: 0, tokens: 0, spend: 0 };
}

export function countsOf({ isRequest, refusedBy, isSuccess, tokens, spend }: Ending): Counts {
  // A job that has to wait for a limit was admitted when it was submitted.
  const isRefused = isRequest && refusedBy !== undefined;
  return {
    requests: Number(isRequest),
    refused: Number(isRefused),
    refusals: isRefused ? [[refusedBy, 1]] : [],
    successes: Number(isSuccess),
    tokens: tokens ?? 0,
    spend: spend ?? 0,
  };
}

/** Adds `more` to `sum` in place, and returns `sum`. The two share nothing afterwards. */
export function addCounts(sum: Counts, more: Counts): Counts {
  sum.requests += more.requests;
  sum.refused += more.refused;
  sum.successes += more.successes;
  sum.tokens += more.tokens;
  sum.spend += more.spend;
  for (const [name, count] of more.refusals) addRefusals(sum.refusals, name, count);
  return sum;
}

function addRefusals(refusals: Counts["refusals"], name: string, count: number): void {
  const known = refusals.find(([listed]) => listed === name);
  if (known) known[1] += count;
  else if (refusals.length < REFUSAL_NAMES_MAX || name === OTHER) refusals.push([name, count]);
  else addRefusals(refusals, OTHER, count);
}

export function sumCounts(all: readonly Counts[]): Counts {
  return all.reduce(addCounts, noCounts());
}

/** What is left of `whole` without `part`, which is among what it counts. */
export function countsWithout(whole: Counts, part: Counts): Counts {
  const taken = new Map(part.refusals);
  return {
    requests: whole.requests - part.requests,
    refused: whole.refused - part.refused,
    refusals: whole.refusals
      .map(([name, count]): [string, number] => [name, count - (taken.get(name) ?? 0)])
      .filter(([, count]) => count > 0),
    successes: whole.successes - part.successes,
    tokens: whole.tokens - part.tokens,
    spend: whole.spend - part.spend,
  };
}

export function nanosOf({ exactSpend, spend }: Sum): bigint {
  return exactSpend ?? BigInt(spend);
}

export function addSums(a: Sum, b: Sum): Sum {
  return { ...sumCounts([a, b]), exactSpend: nanosOf(a) + nanosOf(b) };
}
