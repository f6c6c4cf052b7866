import { readFileSync } from "node:fs";
import { parse } from "smol-toml";
import { afterAll, beforeAll } from "vitest";
import { callerOn } from "./caller.ts";
import { JWT_SECRET, startGateway } from "./gateway.ts";
import { policiesIn, secretsOf, section } from "./pages.ts";
import { startUpstream } from "./upstream.ts";

/**
 * Runs the first policy under a page's heading, for the tests of one `describe`. Only the upstreams'
 * addresses change: all lead to a mock that answers with `handler`.
 */
export function useGuide(page, heading, handler, secrets) {
  const [toml] = policiesIn(section(readFileSync(page, "utf8"), heading));
  if (!toml) throw new Error(`${page} has no policy under "${heading}"`);
  const policy = parse(toml);
  const guide = {
    caller: (plan, claims) =>
      callerOn(guide.gateway, plan, { aud: policy.auth.jwt.audience, ...claims }),
  };

  beforeAll(async () => {
    guide.upstream = await startUpstream(handler);
    for (const upstream of Object.values(policy.upstreams)) {
      upstream.url = guide.upstream.url + new URL(upstream.url).pathname;
    }
    guide.gateway = await startGateway(policy, {
      secrets: { ...secretsOf(toml), JWT_SECRET, ...secrets },
    });
  });
  afterAll(async () => {
    guide.upstream.stop();
    await guide.gateway?.stop();
  });
  return guide;
}
