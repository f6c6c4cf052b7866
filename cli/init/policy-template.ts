import { providerAt } from "../check/prices.ts";
import type { Target } from "./starters.ts";

/** Few enough to use up by hand. */
export const CALLS_PER_MINUTE = 5;

const TRY_IT = "# low, so that a few calls show a refusal: raise it";

function authTables({ protocol }: Target): string {
  const anonymous = `\nanonymous = "free"         # for callers without credentials on a public route: one tenant per address`;
  return `[auth]
default_plan = "free"      # for a token or key that names no plan${protocol === "http" ? anonymous : ""}

[auth.jwt]                 # a token's tenant_id claim names its tenant; \`sluicegate token\` makes one
secret = "\${JWT_SECRET}"   # locally from .dev.vars; for an identity provider, set jwks and issuer instead
audience = "sluicegate"`;
}

function planTables({ protocol, provider }: Target): string {
  const first = `${CALLS_PER_MINUTE}/min`;
  const heading = "[plans.free.limits]        # each tenant has its own count of every limit";
  const pro = `[plans.pro]                # for a token whose plan claim is "pro"\nextends = "free"`;
  if (protocol === "mcp") {
    return `${heading}
tools   = { requests = "${first}", when = { rpc = "tools/call" } }   ${TRY_IT}
rate    = { requests = "120/min" }   # every message, the handshake too
streams = { streams = 10 }           # 10 calls at once, and apart from them 10 idle listeners

${pro}
limits.tools = { requests = "10/s" }
limits.rate  = { requests = "30/s" }`;
  }
  const budget = `
budget   = { tokens = "100k/day" }   # holds each call's worst case, and charges what it used
# monthly = { spend = "5/month" }    # needs the upstream's provider or prices`;
  return `${heading}
rate     = { requests = "${first}" }    ${TRY_IT}
inflight = { concurrent = 10 }       # requests at once${provider ? budget : ""}

${pro}
limits.rate = { requests = "30/s", burst = 60 }${provider ? '\nlimits.budget = { tokens = "5M/day" }' : ""}`;
}

/** A server that copies a provider's API has prices of its own, so only a known address turns the list on. */
function providerLine({ url, protocol }: Target): string {
  const known = providerAt(url);
  return known
    ? `provider = "${known}"   # its list prices, in US dollars`
    : `# provider = "${protocol === "gemini" ? "google" : protocol}"   # if it bills at that provider's list prices`;
}

function upstreamTable(target: Target): string {
  const { name, url, provider } = target;
  const signIn = provider
    ? `headers = { ${provider.header} = "${provider.scheme ?? ""}\${${provider.secret}}" }   # callers never see this key
${providerLine(target)}
# prices."my-model-*" = { input = 1, output = 4 }   # yours, per million tokens`
    : '# headers = { x-origin-secret = "${ORIGIN_SECRET}" }   # lets the server refuse whoever goes around the gate';
  return `[upstreams.${name}]
url = ${JSON.stringify(url)}
${signIn}
# capacity = { concurrent = 50 }   # what it can take from all tenants together`;
}

function routeTable({ name, protocol, call }: Target): string {
  const lines = [
    "[[routes]]                 # the first match wins, and no match is 404",
    `name = "${name}"`,
    `path = ${JSON.stringify(protocol === "mcp" ? call.path : "/*")}`,
    `upstream = "${name}"`,
    `protocol = "${protocol}"`,
  ];
  if (protocol === "http")
    lines.push("public = true              # remove this to require a token or a key");
  if (protocol === "mcp")
    lines.push(
      'refusal = "in-band"        # a refused tool call is a result that the model can read',
    );
  return lines.join("\n");
}

/** `schemaPath` leads from the policy to its JSON Schema. */
export function policyTemplate(target: Target, schemaPath: string): string {
  const head = `#:schema ${schemaPath}
# Who may call what, and how much. \`sluicegate check\` validates this file, and says what it does.`;
  const tables = [authTables, planTables, upstreamTable, routeTable].map((write) => write(target));
  return `${[head, ...tables].join("\n\n")}\n`;
}
