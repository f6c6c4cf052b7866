import { describe, expect, test } from "vitest";
import { request as anthropic } from "../../../../../src/core/protocols/anthropic/fields.ts";
import { request as gemini } from "../../../../../src/core/protocols/gemini/fields.ts";
import { effectOf, words } from "../../../../../src/core/protocols/llm/grammar.ts";
import { request as openai } from "../../../../../src/core/protocols/openai/fields.ts";
import { readPackageFile, sdkMembers } from "../../../support/sdk-types.ts";

// When an SDK is updated and one of these fails, read what the new name does, and classify it.

const topLevel = (names) => Object.fromEntries(words(names).map((name) => [name, ""]));
const inOpenai = (...files) => [...files, "shared"].map((it) => `openai/resources/${it}.d.ts`);
const RESPONSES = topLevel("ResponseCreateParamsBase ResponseCompactParams InputTokenCountParams");
const MESSAGES = topLevel("MessageCreateParamsBase MessageCountTokensParams");

const SDKS = [
  {
    name: "OpenAI's chat, completions and embeddings",
    grammar: openai,
    files: inOpenai("chat/completions/completions", "completions", "embeddings"),
    roots: topLevel(
      "ChatCompletionCreateParamsBase CompletionCreateParamsBase EmbeddingCreateParams",
    ),
  },
  ...["responses", "beta/responses"].map((folder) => ({
    name: `OpenAI's ${folder}`,
    grammar: openai,
    files: inOpenai(`${folder}/responses`, `${folder}/input-tokens`),
    roots: RESPONSES,
  })),
  ...["messages", "beta/messages"].map((folder) => ({
    name: `Anthropic's ${folder}`,
    grammar: anthropic,
    files: [`@anthropic-ai/sdk/resources/${folder}/messages.d.ts`],
    roots: MESSAGES,
  })),
  {
    name: "Google's",
    grammar: gemini,
    files: ["@google/genai/dist/genai.d.ts"],
    roots: {
      Content: "contents",
      Tool: "tools",
      ToolConfig: "toolConfig",
      GenerationConfig: "generationConfig",
    },
  },
];

/** A name that could stand for something stored, or for a model. */
const SUSPECT =
  /(?:^|_)(?:ids|uri|model|models|token|secret)$|_id$|[a-z](?:Ids?|Uri|Secret|Account)$|^model/;
/** These pair a call with its result, or are the caller's own. */
const LOCAL = words(`approval_request_id call_id caller_id connector_id tool_call_id tool_id
  tool_use_id tab_id download_id authorization_token modelSelectionConfig modelRoutingPreference`);
/** Objects of any shape that the gateway does look into: tools, filters and other models' settings. */
const INSPECTED = words("tools filters fallbacks");

describe.each(SDKS)("$name types", ({ grammar, files, roots }) => {
  const tableOf = ({ within }) => (within === "" ? grammar.fields : grammar.members);
  const effect = (member) =>
    effectOf(tableOf(member).get(member.name), { value: "x", parent: {}, within: member.within }) ??
    (member.within === "tools" ? grammar.tools.get(member.name) : undefined);
  const isClosed = (member) => ["freeForm", "state"].includes(effect(member));
  const members = sdkMembers(files, roots, isClosed);
  const namesOf = (isWanted) => [...new Set(members.filter(isWanted).map(({ name }) => name))];

  test("have no field that is not classified", () => {
    expect(members.length).toBeGreaterThan(100);
    expect(namesOf((it) => it.within === "" && !grammar.fields.has(it.name))).toEqual([]);
  });

  test("have no type of tool that is not classified", () => {
    const types = members
      .filter(({ within }) => within === "tools" || within === "definition")
      .flatMap(({ name, literals }) =>
        grammar === gemini ? name : name === "type" ? literals : [],
      );
    expect(types.length).toBeGreaterThan(1);
    expect(types.filter((type) => !grammar.tools.has(type))).toEqual([]);
  });

  test("have no id or model at any depth that is not classified", () => {
    const isUnclassified = (it) => SUSPECT.test(it.name) && !tableOf(it).has(it.name);
    expect(namesOf(isUnclassified).filter((name) => !LOCAL.includes(name))).toEqual([]);
  });

  test("have no JSON of the caller's that the gateway would inspect", () => {
    expect(namesOf((it) => it.isOpen && !INSPECTED.includes(it.name))).toEqual([]);
  });
});

test("every field that Google's SDK writes, for the Gemini API or Vertex AI, is classified", () => {
  const converters = readPackageFile("@google/genai/dist/index.mjs").matchAll(
    /^function (?:generateContent|countTokens|computeTokens|embedContent)(Config|Parameters)\w*To(?:Mldev|Vertex)\([^]*?^\}/gm,
  );
  const names = [...converters].flatMap(([source, level]) => {
    const body = level === "Config" ? "parentObject" : "toObject";
    const writes = source.matchAll(new RegExp(`setValueByPath\\(${body}, \\[\\s*'(\\w+)`, "g"));
    return [...writes].map(([, name]) => name);
  });
  expect(names).toContain("modelArmorConfig");
  // `_url` is the path.
  expect(new Set(names.filter((name) => !gemini.fields.has(name)))).toEqual(new Set(["_url"]));
});
