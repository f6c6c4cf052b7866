import { expect, test } from "vitest";
import { readWebhookKeys } from "../../../src/policy/webhook-secret.ts";

test.each([
  ["plain", ["plain"]],
  [`whsec_${btoa("new")}, old,\n`, ["new", "old"]],
  [`whsec_${btoa("new")},whsec_not base64`, []],
  ["whsec_", []],
  [" , ", []],
  [undefined, []],
])("WEBHOOK_SECRET %j has the keys %j", (secret, keys) => {
  expect(readWebhookKeys(secret).map((key) => Buffer.from(key).toString())).toEqual(keys);
});
