import { parseJSONRPCMessage } from "@modelcontextprotocol/client";
import { JSONRPCMessageSchema } from "@modelcontextprotocol/sdk/types.js";
import { describe, expect, test } from "vitest";
import { Refusal } from "../../../../../src/lib/http/refusal.ts";
import { CALL, CANCEL, describeMcp, rpc } from "../../../support/mcp.ts";

const LIMITED = new Refusal("rate_limited", "Slow down.", { retryAfterMs: 1000 });
const callWith = (id) =>
  `{"params":{"name":"echo","id":7,"q":"\\"id\\":8,]"},"method":"tools/call","id" : ${id} ,"jsonrpc":"2.0"}`;
const broken = (errorFormat, answered) =>
  errorFormat.streamError({ failure: "upstream_broken", format: "sse", findings: { answered } });
const idsIn = (text) => [...text.matchAll(/"id":(.*?),"(?:error|result)"/g)].map(([, id]) => id);

describe("an id", () => {
  const IDS = ["12345678901234567890", "1.0", "1e2", "-0", "1e999", '""', '"\\u0061,é\\ud800"'];

  test.each(IDS)("%s is repeated as it was written", (id) => {
    const { errorFormat } = describeMcp(callWith(id));
    const answers = [
      errorFormat.refusal(LIMITED).body,
      errorFormat.inBand(LIMITED).body,
      broken(errorFormat),
    ];
    expect(answers.flatMap(idsIn)).toEqual([id, id, id]);
  });

  test("is repeated for each call of a batch", () => {
    const { errorFormat } = describeMcp(` [ ${IDS.map(callWith).join(" ,\n")} ] `);
    const { body } = errorFormat.refusal(LIMITED);
    expect(idsIn(body)).toEqual(IDS);
    expect(JSON.parse(body)).toHaveLength(IDS.length);
  });

  test("gets its error though another that parses to the same number was answered", () => {
    const ids = ["12345678901234567890", "12345678901234567891", "1.0"];
    const { errorFormat } = describeMcp(`[${ids.map(callWith).join(",")}]`);
    expect(idsIn(broken(errorFormat, [Number(ids[0]), 1]))).toContain(ids[1]);
    expect(idsIn(broken(errorFormat, ids.map(Number)))).toEqual([]);
  });

  test("is repeated for a message that is otherwise bad", () => {
    const { fault, errorFormat } = describeMcp({ ...CALL, method: 5 });
    expect(JSON.parse(errorFormat.refusal(fault).body)).toMatchObject({
      id: 1,
      error: { code: -32600 },
    });
  });

  test.each(["null", "{}", "1".repeat(1025)])("of kind %# is refused", (id) => {
    expect(describeMcp(callWith(id))).toMatchObject({
      status: 400,
      message: expect.stringContaining("An id is"),
    });
  });
});

test("the forwarded part of a batch is as it was written", () => {
  const cancel =
    '{"jsonrpc":"2.0", "method":"notifications/cancelled","params":{"requestId":12345678901234567890}}';
  const reply = '{"jsonrpc":"2.0","id":1e2,"result":{"n":[1.0,"],\\\\"],"2":0,"1":0}}';
  const text = `[${cancel} , ${callWith(1)},\n${reply}]`;
  expect(describeMcp(text).essentialBody(text)).toBe(`[${cancel},${reply}]`);
});

test.each([
  ["a notification", describeMcp(CANCEL)],
  ["a batch of notifications", describeMcp([CANCEL, CANCEL])],
  ["a listener", describeMcp(undefined, { method: "GET" })],
])("an error for %s has no id, and the official clients can parse it", (_, { errorFormat }) => {
  for (const text of [
    errorFormat.refusal(LIMITED).body,
    broken(errorFormat).replace("data: ", ""),
  ]) {
    const message = JSON.parse(text);
    expect(Object.keys(message)).toEqual(["jsonrpc", "error"]);
    expect(JSONRPCMessageSchema.parse(message)).toEqual(message);
    expect(parseJSONRPCMessage(message)).toEqual(message);
  }
});

test("a limit refuses server/discover with 503, and never in-band", () => {
  const { errorFormat } = describeMcp(rpc("server/discover"));
  expect(errorFormat.refusal(LIMITED).status).toBe(503);
  expect(errorFormat.inBand(LIMITED)).toBeUndefined();
  expect(errorFormat.refusal(new Refusal("suspended", "No.")).status).toBeUndefined();
  expect(describeMcp(CALL).errorFormat.refusal(LIMITED).status).toBeUndefined();
});

describe("the headers that repeat the body", () => {
  const wrapped = (name) => `=?base64?${Buffer.from(name).toString("base64")}?=`;
  const mismatchOf = (name, header) =>
    describeMcp(rpc("tools/call", { name }), {
      headers: { "mcp-method": "tools/call \t", "mcp-name": header },
    }).fault?.code;

  test.each([
    ["echo", "echo  "],
    ["a b", "a b\t"],
    ["a\u00a0", "a\u00a0"],
    [" a ", `${wrapped(" a ")} `],
    ["\uFEFFa", wrapped("\uFEFFa")],
    ["", wrapped("")],
  ])("agree on %j as %j", (name, header) => {
    expect(mismatchOf(name, header)).toBeUndefined();
  });

  test("disagree on a space inside the wrapping", () => {
    expect(mismatchOf("echo", wrapped("echo "))).toBe("header_mismatch");
  });

  test("name one session, whatever spaces follow it", () => {
    expect(describeMcp(CALL, { headers: { "mcp-session-id": "s  " } }).session).toBe("s");
  });
});
