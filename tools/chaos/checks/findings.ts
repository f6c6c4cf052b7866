import type { Call } from "../record.ts";

export interface Tally {
  cases: number;
  /** Of a limit: the greatest share of it that was seen in use. Far below 1, the check proves little. */
  fullest?: number;
  readonly breaches: string[];
}

/** The cases that each check of one promise has judged, and those that failed it. */
export class Findings {
  readonly tallies = new Map<string, Tally>();

  get breaches(): string[] {
    return [...this.tallies.values()].flatMap(({ breaches }) => breaches);
  }

  expect(check: string, holds: boolean, describe: () => string): void {
    const tally = this.tallies.get(check) ?? { cases: 0, breaches: [] };
    this.tallies.set(check, tally);
    tally.cases++;
    if (!holds) tally.breaches.push(describe());
  }

  measure(check: string, used: number, allowed: number, describe: () => string): void {
    this.expect(check, used <= allowed, describe);
    const tally = this.tallies.get(check) as Tally;
    tally.fullest = Math.max(tally.fullest ?? 0, used && used / allowed);
  }
}

export const timeOf = (atMs: number): string => new Date(atMs).toISOString().slice(11, 23);

export function describeCall(call: Call): string {
  const { id, tenant, route, client, upstream, status, code, stream, ending } = call;
  const outcome = [
    status ?? "no answer",
    code,
    stream?.errorCode,
    call.socket?.closeCode,
    ending,
    call.connectionError,
  ].filter(Boolean);
  return `call ${id} of ${tenant.name} to ${call.isolate}/${route} from ${timeOf(call.sentAtMs)} for ${call.endedAtMs - call.sentAtMs} ms (client: ${client}; upstream: ${upstream}; ${outcome.join(", ")})`;
}

/** `Map.groupBy`, which Node 20 lacks. */
export function groupBy<Item, Key>(
  items: Iterable<Item>,
  keyOf: (item: Item) => Key,
): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>();
  for (const item of items) {
    const group = groups.get(keyOf(item));
    if (group) group.push(item);
    else groups.set(keyOf(item), [item]);
  }
  return groups;
}

export function sumOf<Item>(items: readonly Item[], amountOf: (item: Item) => number): number {
  return items.reduce((sum, item) => sum + amountOf(item), 0);
}
