import { BlockList, isIP } from "node:net";
import { formatPath, type Issue } from "../../src/policy/issue.ts";
import type { Bindings } from "../../src/policy/load.ts";
import { substituteSecrets } from "../../src/policy/secrets.ts";
import { textsIn } from "../check/secret-uses.ts";

/** The keys whose value the Worker fetches. */
const FETCHED =
  /^(upstreams\..+(?<!\.headers)\.url|auth\.jwt\.jwks|alerts\.webhook|routes\[\d+\]\.notify)$/;
/** A name without a dot is a local one too, as in a Compose file. */
const LOCAL_NAME = /^[^.]+$|\.(localhost|local|internal)$/;
const EXAMPLE_NAME = /(^|\.)example\.(com|net|org)$|\.(example|test|invalid)$/;

const LOCAL_NETWORKS = new BlockList();
for (const network of "0.0.0.0/8 10.0.0.0/8 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.168.0.0/16 ::/127 fc00::/7 fe80::/10".split(
  " ",
)) {
  const [address = "", prefix] = network.split("/");
  LOCAL_NETWORKS.addSubnet(address, Number(prefix), familyOf(address));
}

function familyOf(address: string): "ipv4" | "ipv6" {
  return isIP(address) === 6 ? "ipv6" : "ipv4";
}

function isLocal(host: string): boolean {
  return isIP(host) ? LOCAL_NETWORKS.check(host, familyOf(host)) : LOCAL_NAME.test(host);
}

/** The addresses whose host passes `test`. A host that is a deployed secret cannot be judged. */
function findAddresses(
  written: object,
  known: Bindings,
  test: (host: string) => boolean,
  message: string,
): Issue[] {
  return textsIn(written).flatMap(({ path, text }) => {
    if (!FETCHED.test(formatPath(path))) return [];
    const host = URL.parse(String(substituteSecrets(text, known).value))?.hostname ?? "$";
    const isFound = !host.includes("$") && test(host.replace(/^\[|[\].]$/g, ""));
    return isFound ? [{ path, message: `${JSON.stringify(text)} ${message}` }] : [];
  });
}

export function findLocalAddresses(written: object, known: Bindings): Issue[] {
  const message =
    "is a demo or local address, which a deployed Worker cannot reach; use the public one";
  return findAddresses(written, known, isLocal, message);
}

export function findIpAddresses(written: object, known: Bindings): Issue[] {
  const message =
    "is an IP address, which a deployed Worker cannot call; give the server a name in DNS";
  return findAddresses(written, known, (host) => isIP(host) > 0 && !isLocal(host), message);
}

export function findExampleAddresses(written: object, known: Bindings): Issue[] {
  const message = "is an address kept for examples; use your own";
  return findAddresses(written, known, (host) => EXAMPLE_NAME.test(host), message);
}
