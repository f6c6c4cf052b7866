import { randomUUID } from "node:crypto";
import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import * as agents from "@openai/agents";
import { generateText, stepCountIs, streamText, tool } from "ai";
import OpenAI from "openai";
import { parse } from "smol-toml";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import * as z from "zod";
import { policyTemplate } from "../../cli/init/policy-template.ts";
import { aimAt } from "../../cli/init/starters.ts";
import { startGateway, token } from "../support/gateway.ts";
import { startStatefulProvider } from "../support/stateful-provider.ts";

agents.setTracingDisabled(true);

const city = z.object({ city: z.string() });
const user = (content) => ({ role: "user", content });
let provider;
const gateways = {};

beforeAll(async () => {
  provider = await startStatefulProvider();
  const secrets = { OPENAI_API_KEY: "operator-key", ANTHROPIC_API_KEY: "operator-key" };
  for (const protocol of ["openai", "anthropic"]) {
    const policy = parse(policyTemplate(aimAt(provider.url, protocol), "schema.json"));
    gateways[protocol] = await startGateway(policy, { secrets });
  }
});

afterAll(async () => {
  provider.stop();
  for (const gateway of Object.values(gateways)) await gateway.stop();
});

/** A new tenant's options for an SDK. `statuses` has every answer, so that no retry hides a refusal. */
async function newTenant(protocol) {
  const statuses = [];
  const options = {
    baseURL: `${gateways[protocol].url}/v1`,
    apiKey: await token(randomUUID(), { aud: "sluicegate" }),
    async fetch(...request) {
      const response = await fetch(...request);
      statuses.push(response.status);
      return response;
    },
  };
  return { options, statuses };
}

describe.for([
  ["generateText", generateText],
  ["streamText", streamText],
])("the Vercel AI SDK's %s", ([, generate]) => {
  async function converse(model) {
    const cities = [];
    const execute = async (input) => (cities.push(input.city), "Snow");
    const tools = { weather: tool({ inputSchema: city, execute }) };
    const opening = [user("How is the weather?")];
    const first = await generate({ model, tools, messages: opening, stopWhen: stepCountIs(2) });
    expect(await first.text).toBe("Turn 1.");
    expect(cities).toEqual(["Oslo"]);
    const messages = [...opening, ...(await first.response).messages, user("And tomorrow?")];
    expect(await (await generate({ model, tools, messages })).text).toBe("Turn 2.");
    return messages;
  }

  test("calls a tool and takes a second turn with OpenAI, by items that no other tenant can name", async () => {
    const { options, statuses } = await newTenant("openai");
    const messages = await converse(createOpenAI(options)("gpt-5"));
    expect(statuses).toEqual([200, 200, 200]);
    expect(provider.bodies.at(-1).input.map(({ type }) => type)).toContain("item_reference");

    const asked = provider.bodies.length;
    const model = createOpenAI((await newTenant("openai")).options)("gpt-5");
    await expect(generateText({ model, messages })).rejects.toMatchObject({
      statusCode: 400,
      data: { error: { code: "provider_state" } },
    });
    expect(provider.bodies).toHaveLength(asked);
  });

  test("calls a tool and takes a second turn with Anthropic", async () => {
    const { options, statuses } = await newTenant("anthropic");
    await converse(createAnthropic(options)("claude-opus-4-6"));
    expect(statuses).toEqual([200, 200, 200]);
  });
});

describe.for([false, true])("@openai/agents, streaming: %s", (stream) => {
  async function newRunner() {
    const { options, statuses } = await newTenant("openai");
    const modelProvider = new agents.OpenAIProvider({ openAIClient: new OpenAI(options) });
    const runner = new agents.Runner({ modelProvider, tracingDisabled: true });
    const cities = [];
    const execute = async (input) => (cities.push(input.city), "Snow");
    const weather = agents.tool({ name: "weather", description: "", parameters: city, execute });
    const agent = new agents.Agent({ name: "Forecaster", tools: [weather] });
    async function run(input, more) {
      const result = await runner.run(agent, input, { stream, ...more });
      await result.completed;
      return result;
    }
    return { run, cities, statuses };
  }

  test.for([
    ["its history", (first) => [[...first.history, user("And tomorrow?")]]],
    [
      "the last response",
      (first) => ["And tomorrow?", { previousResponseId: first.lastResponseId }],
    ],
  ])("calls a tool, and takes a second turn by %s, which no other tenant can", async ([, next]) => {
    const { run, cities, statuses } = await newRunner();
    const first = await run("How is the weather?");
    expect([first.finalOutput, cities]).toEqual(["Turn 1.", ["Oslo"]]);
    expect((await run(...next(first))).finalOutput).toBe("Turn 2.");
    expect(statuses).toEqual([200, 200, 200]);

    const asked = provider.bodies.length;
    const other = await newRunner();
    await expect(other.run(...next(first))).rejects.toMatchObject({ code: "provider_state" });
    expect(provider.bodies).toHaveLength(asked);
  });
});
