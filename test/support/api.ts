import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { beforeAll, expect, onTestFinished } from "vitest";
import { WebSocket, WebSocketServer } from "ws";
import { callerWith } from "./caller.ts";
import { parseSse, SSE } from "./events.ts";
import { outcome, useJobs } from "./jobs.ts";
import { OWN, readContract } from "./openapi.ts";
import { JSON_TYPE, startStream } from "./provider.ts";
import { dial } from "./wire.ts";

export const ADMIN_TOKEN = "the-operator's-token-in-tests-0123456789";
export const KEY_SECRET = "the secret that signs keys in tests 0123456789";
export const MANAGER = { sub: "boss", scope: "openid sluice:manage" };
export const HOSTILE_NAMES = [
  "<img src=x onerror=alert(1)>",
  "=SUM(A1)",
  "__proto__",
  "'; DROP TABLE keys; --",
  "Київ/🌵 100%",
];

export const credentials = (secret) => ({ authorization: `Bearer ${secret}` });

/**
 * `useJobs`, with the operator's token and a key secret. A change to `rig.secrets` holds from the
 * next restart. Every answer that a test gets through an `api` is checked against the OpenAPI document.
 */
export function useApi(policy) {
  const secrets = { ADMIN_TOKEN, KEY_SECRET };
  const rig = useJobs(policy, { secrets });
  beforeAll(async () => {
    rig.contract = await readContract(rig.gateway);
    rig.sockets = new WebSocketServer({ server: rig.upstream.server });
  });
  return Object.assign(rig, {
    secrets,
    /** The routes under `/_sluice` and `prefix`, for someone who sends `headers`. */
    api: (headers, prefix = "") => apiOf(rig, headers, prefix),
    tenant: (options) => newTenant(rig, options),
  });
}

function apiOf(rig, headers, prefix) {
  /** A string goes as it is, for bodies that `JSON.stringify` cannot make. */
  async function send(method, tail = "", body) {
    const path = prefix + tail;
    const text = typeof body === "string" ? body : JSON.stringify(body);
    const init = { method, body: text, headers: text === undefined ? {} : JSON_TYPE };
    const answer = await callerWith(rig.gateway, headers).send(OWN + path, init);
    rig.contract.expectDocumented({ method, path, body }, answer);
    return answer;
  }

  /** The body of an answer that must be a success. */
  async function succeed(...request) {
    const { status, body } = await send(...request);
    expect(status, JSON.stringify(body)).toBeLessThan(300);
    return body;
  }

  const get = (path) => succeed("GET", path);
  return {
    send,
    outcome: async (...request) => outcome(await send(...request)),
    get,
    post: (path, body) => succeed("POST", path, body),
    put: (path, body) => succeed("PUT", path, body),
    patch: (path, body) => succeed("PATCH", path, body),
    delete: (path) => succeed("DELETE", path),
    /** Follows a list's cursor to its end, and gives `member` of each page. */
    async pages(path, member, limit) {
      const pages = [];
      let cursor;
      do {
        const page = await get(`${path}?${new URLSearchParams({ limit, ...cursor })}`);
        pages.push(page[member]);
        cursor = page.next_cursor && { cursor: page.next_cursor };
      } while (cursor);
      return pages;
    },
  };
}

/** A tenant of its own, with its manager, and the operator's view of it. */
async function newTenant(rig, { id = randomUUID(), plan } = {}) {
  const user = async (sub, claims) =>
    asMember(rig, await rig.caller({ tenant: id, plan, sub, ...claims }));
  const manager = await user(MANAGER.sub, MANAGER);
  const operator = rig.api(credentials(ADMIN_TOKEN), `/admin/tenants/${encodeURIComponent(id)}`);
  const holding = (key) => asMember(rig, rig.sender(id, credentials(key)));
  return {
    id,
    manager,
    operator,
    user,
    /** A caller who presents `key`. */
    holding,
    /** A caller with a new key. `made` is the answer that showed it. */
    async key(fields = {}, maker = manager.api) {
      const made = await maker.post("/keys", fields);
      return { ...holding(made.key), made };
    },
    steer: (change) => operator.patch("", change),
  };
}

function asMember(rig, caller) {
  const api = rig.api(caller.headers, "/v1");
  return {
    ...caller,
    api,
    outcome: async (path = "/", init) => outcome(await caller.send(path, init)),
    limit: async (name) => (await api.get("/limits")).limits.find((it) => it.name === name),

    /** An open stream. The test writes its events to `response`. */
    async stream(path = "/", type = SSE) {
      const arrival = new Promise((arrive) =>
        caller.willReply((response) => arrive(startStream(response, { "content-type": type }))),
      );
      const headers = { ...caller.headers, accept: type };
      const client = dial(rig.gateway.directUrl, path, { headers });
      onTestFinished(() => void client.close());
      expect((await client.head).statusCode).toBe(200);
      return { client, response: await arrival };
    },

    /** Both ends of an open WebSocket. `closed` resolves with the code that the client gets. */
    async socket(path = "/") {
      const client = new WebSocket(rig.gateway.directUrl + path, { headers: caller.headers });
      onTestFinished(() => client.terminate());
      const closed = new Promise((resolve) => client.on("close", resolve));
      const [[upstream]] = await Promise.all([
        once(rig.sockets, "connection"),
        once(client, "open"),
      ]);
      return { client, upstream, closed };
    },
  };
}

/** The code of the error that ends an SSE stream. */
export async function endingOf({ client }) {
  const last = parseSse((await client.finished()).text).at(-1);
  expect(last.name).toBe("system.error");
  return last.data.code;
}

/** Checks that a request was refused as malformed, with words about `place`. */
export function expectBadRequest(answer, place) {
  expect(outcome(answer)).toBe("400 bad_request");
  expect(answer.body.detail).toContain(place);
  expect(answer.body.detail).toMatch(/\w+ \w+/);
}
