const FNV_OFFSET = 0x811c9dc5;
const FNV_PRIME = 0x01000193;

/** A number between 0 and 1 for a text: FNV-1a, mixed so that similar texts get unrelated numbers. */
function unitHash(text: string): number {
  let hash = FNV_OFFSET;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), FNV_PRIME);
  hash = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b);
  hash = Math.imul(hash ^ (hash >>> 13), 0xc2b2ae35);
  return (((hash ^ (hash >>> 16)) >>> 0) + 0.5) / 2 ** 32;
}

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
