import assert from "node:assert/strict";
import { bearer, startGateway } from "../support/gateway.ts";

export const WORKER = `${import.meta.dirname}/worker.ts`;
export const FIXTURES = `${import.meta.dirname}/state`;

// Stored keys are signed with these, so they never change.
const SECRETS = {
  ADMIN_TOKEN: "the operator's token in the stored-state fixtures",
  KEY_SECRET: "the secret of the keys in the stored-state fixtures",
  WEBHOOK_SECRET: "the secret of the notices in the stored-state fixtures",
};
export const withKey = (key) => ({ authorization: `Bearer ${key}` });
export const OPERATOR = withKey(SECRETS.ADMIN_TOKEN);

/** Members of an answer that count down, or that tell of memory and not of storage. */
const FLEETING = new Set(["refill_ms", "reset_ms", "poll_after_ms", "scale", "quota_used"]);

/** A token that is valid whatever the clock says. */
export const user = (tenant, sub, claims) =>
  bearer(tenant, { sub, exp: Number.MAX_SAFE_INTEGER, ...claims });

/** Runs a release in workerd, with its clock at `nowMs` and `objects` in its storage. */
export async function startStage({ policy, nowMs, objects }, upstream, app = WORKER) {
  const secrets = { ...SECRETS, UPSTREAM_URL: upstream.url };
  const gateway = await startGateway(policy, { app, secrets });

  const send = (method, path, headers, body) =>
    gateway.fetch(path, { method, headers, body: body && JSON.stringify(body) });

  /** The text of an answer that must be a success. */
  async function text(...request) {
    const response = await send(...request);
    const body = await response.text();
    assert(response.ok, `${request[0]} ${request[1]} gave ${response.status}: ${body}`);
    return body;
  }

  const json = async (...request) =>
    JSON.parse(await text(...request), (key, value) => (FLEETING.has(key) ? undefined : value));

  await text("PUT", "/state", {}, { nowMs, objects }).catch(async (error) => {
    await gateway.stop();
    throw error;
  });
  return {
    url: gateway.url,
    send,
    text,
    json,
    read: (path) => json("GET", `/_sluice${path}`, OPERATOR),
    dump: () => json("GET", "/state"),
    async skip(ms) {
      const { nowMs } = await json("GET", "/state");
      await text("PUT", "/state", {}, { nowMs: nowMs + ms, objects: [] });
    },
    stop: () => gateway.stop(),
    /** The samples of every counter and histogram that are above 0. */
    async counters() {
      const lines = (await text("GET", "/_sluice/metrics", OPERATOR)).split("\n");
      return lines.filter(
        (line) => /^\w+_(total|bucket|sum|count)[{ ]/.test(line) && !line.endsWith(" 0"),
      );
    },
  };
}
