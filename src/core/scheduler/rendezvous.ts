import { hash32 } from "../../lib/util/hash.ts";

/** A number between 0 and 1 for a text. */
const unitHash = (text: string): number => (hash32(text) + 0.5) / 2 ** 32;

/**
 * Orders a pool's members for one key, by weighted rendezvous hashing. Every isolate gets the same
 * order. A member comes first for its weight's share of all keys, and adding or removing one moves
 * only the keys for which it comes first.
 */
export function rankFor<Member extends { upstream: { name: string; weight: number } }>(
  key: string,
  members: readonly Member[],
): Member[] {
  return members
    .map((member) => {
      const { name, weight } = member.upstream;
      return { member, distance: -Math.log(unitHash(`${name}\n${key}`)) / weight };
    })
    .sort((a, b) => a.distance - b.distance)
    .map(({ member }) => member);
}
