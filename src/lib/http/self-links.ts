/** One request's address on both sides of the gateway. */
export interface Addresses {
  /** The address that the upstream was asked for. */
  readonly inner: URL;
  /** The address that the client asked for. */
  readonly outer: URL;
  /** What the gateway put before the path, and what it took off. */
  readonly addedPrefix: string;
  readonly strippedPrefix: string;
}

const isUnder = (path: string, prefix: string): boolean => `${path}/`.startsWith(`${prefix}/`);

function outerPath(path: string, { inner, addedPrefix, strippedPrefix }: Addresses): string {
  // A server that has been told of its public prefix writes that itself.
  const isOuter =
    strippedPrefix !== "" &&
    isUnder(path, strippedPrefix) &&
    !isUnder(inner.pathname, strippedPrefix);
  return isOuter || !isUnder(path, addedPrefix)
    ? path
    : strippedPrefix + path.slice(addedPrefix.length);
}

function toOuter(reference: string, addresses: Addresses): string {
  const { inner, outer } = addresses;
  const target = URL.parse(reference, inner.href);
  // A server behind a proxy that ends TLS takes itself for http.
  if (target?.host !== inner.host || !/^https?:$/.test(target.protocol)) return reference;
  const path = (outerPath(target.pathname, addresses) || "/") + target.search + target.hash;
  if (URL.parse(reference, outer.href)?.href === outer.origin + path) return reference;
  // Without an origin before them, two slashes would begin a host's name.
  const isAbsolute = URL.canParse(reference) || reference.startsWith("//") || path.startsWith("//");
  return isAbsolute ? outer.origin + path : path;
}

type Rewrite = (value: string, addresses: Addresses) => string;

const REFRESH = /^([\d.]+\s*[;,\s]\s*(?:url\s*=\s*)?)(["']?)(.+?)\2$/i;
/**
 * Finds the targets in a `Link` header. A quoted parameter is matched too, so that brackets inside
 * it are passed over.
 */
const LINK_TARGET = /"(?:[^"\\]|\\.)*"|<([^<>]*)>/g;

const rewriteRefresh: Rewrite = (value, addresses) =>
  value.replace(
    REFRESH,
    (_, wait: string, quote: string, url: string) => wait + quote + toOuter(url, addresses) + quote,
  );

const rewriteLink: Rewrite = (value, addresses) =>
  value.replace(LINK_TARGET, (whole, url: string | undefined) =>
    url === undefined ? whole : `<${toOuter(url, addresses)}>`,
  );

/** For each header that holds addresses, turns those of the upstream itself into the gateway's. */
export const SELF_LINK_REWRITES: ReadonlyMap<string, Rewrite> = new Map([
  ["location", toOuter],
  ["content-location", toOuter],
  ["operation-location", toOuter],
  ["refresh", rewriteRefresh],
  ["link", rewriteLink],
]);
