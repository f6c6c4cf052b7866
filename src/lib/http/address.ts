/** The eight groups of an IPv6 address. The URL parser has already reduced it to one spelling. */
function ipv6Groups(address: string): number[] | undefined {
  if (!/^[\da-f:.]+$/i.test(address) || !URL.canParse(`http://[${address}]`)) return undefined;
  const halves = new URL(`http://[${address}]`).hostname.slice(1, -1).split("::");
  const [head = [], tail = []] = halves.map((half) => (half === "" ? [] : half.split(":")));
  const zeros = Array.from({ length: 8 - head.length - tail.length }, () => "0");
  return [...head, ...zeros, ...tail].map((group) => Number.parseInt(group, 16));
}

/**
 * The caller's address, from the one header that a caller cannot set on Cloudflare.
 * An IPv6 subscriber owns at least a /64, so that is what counts.
 */
export function clientAddress(headers: Headers): string | undefined {
  const address = headers.get("cf-connecting-ip");
  if (address === null) return undefined;
  if (/^\d{1,3}(?:\.\d{1,3}){3}$/.test(address)) return address;
  const groups = ipv6Groups(address);
  if (!groups) return undefined;

  const isMappedIpv4 = groups.slice(0, 6).join() === "0,0,0,0,0,65535";
  const toBytes = (group: number): number[] => [group >> 8, group & 0xff];
  if (isMappedIpv4) return groups.slice(6).flatMap(toBytes).join(".");
  const prefix = groups.slice(0, 4).map((group) => group.toString(16));
  return `${prefix.join(":")}::/64`;
}
