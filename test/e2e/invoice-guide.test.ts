import { readFileSync } from "node:fs";
import { runInThisContext } from "node:vm";
import OpenAI, { RateLimitError } from "openai";
import { expect, test } from "vitest";
import { useGuide } from "../support/guide.ts";
import { captures, section } from "../support/pages.ts";

const [PAGE, HEADING] = ["docs/guides/llm-budgets.md", "From a payment to an invoice"];
const BILLING_TOKEN = "the billing token of the tests 0123456789";

// At the guide's prices, each call costs 0.40.
const guide = useGuide(
  PAGE,
  HEADING,
  (request, response) => {
    const usage = { prompt_tokens: 0, completion_tokens: 40_000 };
    request.resume();
    response.setHeader("content-type", "application/json");
    response.end(JSON.stringify({ choices: [], usage }));
  },
  { BILLING_TOKEN },
);

/** The functions that the guide's code defines. */
function runSamples() {
  const code = captures(section(readFileSync(PAGE, "utf8"), HEADING), /^```js\n(.*?)^```/gms);
  const source = `(GATEWAY, BILLING_TOKEN) => { ${code.join("\n")}; return { onPayment, read } }`;
  return runInThisContext(source)(guide.gateway.url, BILLING_TOKEN);
}

test("the guide's path from a payment to an invoice adds up", async () => {
  const { onPayment, read } = runSamples();
  const caller = await guide.caller("pro", { tenant: "acme", sub: "ann" });
  const apiKey = caller.headers.authorization.replace("Bearer ", "");
  const client = new OpenAI({ baseURL: `${guide.gateway.url}/v1`, apiKey, maxRetries: 0 });
  const messages = [{ role: "user", content: "Hello" }];
  const chat = () =>
    client.chat.completions.create({ model: "big-1", messages, max_completion_tokens: 40_000 });
  const limits = async () => (await caller.send("/_sluice/v1/limits")).body.limits;

  for (const _ of [1, 2]) await onPayment({ id: "pay_1042", tenant: "acme", amount: 20 });
  for (const _ of [1, 2, 3]) await chat();
  await expect.poll(limits).toMatchObject([
    { name: "monthly", remaining: 0, held: 0, debt: 0, overflow: "credit" },
    { name: "credit", limit: 20, remaining: 19.8, held: 0, debt: 0 },
  ]);

  const charges = await read("/admin/tenants/acme/charges", "charges", { limit: 2 });
  expect(charges.map(({ user, spend }) => `${user} ${spend}`)).toEqual(Array(3).fill("ann 0.4"));
  const month = {
    interval: "month",
    group_by: "user,model",
    from: charges[0].time.slice(0, 8) + "01",
  };
  const rows = await read("/admin/usage", "rows", month);
  expect(rows.filter(({ spend }) => spend > 0)).toMatchObject([
    { tenant: "acme", user: "ann", model: "big-1", tokens: 120_000, spend: 1.2 },
  ]);

  await onPayment({ id: "refund_7", tenant: "acme", amount: -20 });
  await expect(chat()).rejects.toThrow(RateLimitError);
  expect((await limits())[1]).toMatchObject({ remaining: 0, debt: 0.2 });
});
