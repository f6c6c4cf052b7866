import { Refusal } from "../../lib/http/refusal.ts";
import { gatewayEndpoint, type ConsolePage, type Endpoint } from "./endpoint.ts";

const NO_CONSOLE = new Refusal("no_route", "This gateway was built without its console.");

function securityPolicy({ scriptHash, styleHash }: ConsolePage): string {
  return [
    "default-src 'none'",
    `script-src 'sha256-${scriptHash}'`,
    `style-src 'sha256-${styleHash}'`,
    "img-src data:",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
  ].join("; ");
}

export const consoleEndpoints = (): Endpoint[] => [
  gatewayEndpoint({
    method: "GET",
    path: "/console",
    access: "anyone",
    summary: "The console, for a browser",
    replies: { 200: ["text/html"], 304: [] },
    handle({ inbound, consolePage: page }) {
      if (!page) return NO_CONSOLE;
      const headers = {
        "content-type": "text/html; charset=utf-8",
        "content-security-policy": securityPolicy(page),
        // An upstream's page has this origin too, and must not reach into a console that it opens.
        "cross-origin-opener-policy": "noopener-allow-popups",
        "referrer-policy": "no-referrer",
        "x-content-type-options": "nosniff",
        "cache-control": "no-cache",
        etag: `W/"${page.hash}"`,
      };
      return inbound.headers.get("if-none-match")?.includes(page.hash)
        ? new Response(null, { status: 304, headers })
        : new Response(page.html, { headers });
    },
  }),
];
