import { expect, test } from "vitest";
import { CostMeter, UNMETERED } from "../../../../src/gateway/admission/cost-meter.ts";

/** 1 nano for a token of input, and 10 for one of output. */
const PRICE = { input: 1e6, cached: 1e6, cacheWrite: 1e6, output: 1e7 };
const modelQuote = (terms, spend = 520) => ({
  calls: [{ reserve: { tokens: 70, spend } }],
  terms: { kind: "model", price: PRICE, inputTokens: 20, outputTokens: 50, ...terms },
  demand: { outputMax: terms?.isOutputCapped ? 50 : 128_000, choices: 1 },
});
const MODEL = modelQuote();
const UNPRICED = modelQuote({ price: undefined }, Infinity);
const FLAT = {
  calls: [{ reserve: { tokens: 30, spend: 7 } }],
  terms: { kind: "flat", unreported: { tokens: 30, spend: 7 } },
};
const FINAL = { usage: { input: 10, output: 5 }, isUsageFinal: true };
const reported = (cost) => ({ reported: cost });

function meterOf(quote, stage, observations) {
  const meter = new CostMeter(quote);
  meter.stage = stage;
  for (const usage of observations) meter.observe(usage);
  return meter;
}

test.each([
  ["an unmetered call", UNMETERED, "working", [reported({ tokens: 9 })], []],
  ["a model that was not called", MODEL, "unsent", [], [0, 0, "refunded"]],
  ["a model that failed", MODEL, "failed", [], [0, 0, "refunded"]],
  ["a model that failed with usage", MODEL, "failed", [FINAL], [15, 60, "reported"]],
  ["a model's error under a 200", MODEL, "working", [{ isErrorOnly: true }], [0, 0, "refunded"]],
  ["a model's own count", MODEL, "working", [FINAL, undefined], [15, 60, "reported"]],
  ["a model cut short", MODEL, "working", [{ outputTokensSeen: 8 }], [28, 100, "estimated"]],
  ["a model without a price", UNPRICED, "working", [FINAL], [15, undefined, "reported"]],
  ["a flat call that failed", FLAT, "failed", [], [0, 0, "refunded"]],
  ["a flat call without a report", FLAT, "working", [], [30, 7, "estimated"]],
  ["a report of spend alone", FLAT, "working", [reported({ spend: 2 })], [30, 2, "reported"]],
  [
    "a later report",
    FLAT,
    "working",
    [reported({ tokens: 1, spend: 2 }), reported({ tokens: 3 })],
    [3, 2, "reported"],
  ],
])("the charge for %s", (_, quote, stage, observations, [tokens, spend, basis]) => {
  const { counts: _counts, ...read } = meterOf(quote, stage, observations).read();
  expect(read).toEqual({
    charged: { tokens, spend },
    basis,
    hadBadFigure: false,
  });
});

const CAPPED = modelQuote({ isOutputCapped: true });

test.each([
  ["100 tokens for each second", MODEL, 2500, {}, 250],
  ["the output seen, if that is more", MODEL, 100, { outputTokensSeen: 40 }, 40],
  ["no more than its cap", CAPPED, 60_000, {}, 50],
  ["no output, if the clock stepped back", MODEL, -500, {}, 0],
])("a call that is cut short costs its input and %s", (_, quote, ranMs, usage, output) => {
  const meter = meterOf(quote, "working", [usage]);
  meter.cutShort(ranMs);
  expect(meter.read()).toMatchObject({ charged: { tokens: 20 + output }, basis: "estimated" });
});

test.each([
  ["cutShort", FINAL, 15],
  ["cutShort", { isErrorOnly: true }, 0],
  ["timeOut", { isErrorOnly: true }, 120],
] as const)("after %s, an answer of %j costs %i tokens", (ending, usage, tokens) => {
  const meter = meterOf(MODEL, "working", [usage]);
  meter[ending](1000);
  expect(meter.read().charged.tokens).toBe(tokens);
});

test("the cost so far is the input and the output seen, also before the call is sent", () => {
  expect(meterOf(MODEL, "unsent", []).soFar().charged.tokens).toBe(20);
  expect(meterOf(MODEL, "working", [{ outputTokensSeen: 8 }]).soFar().charged.tokens).toBe(28);
  expect(meterOf(FLAT, "unsent", []).soFar().charged).toEqual({ tokens: 30, spend: 7 });
});

test("a bad figure is remembered past a good one", () => {
  const meter = meterOf(FLAT, "working", [{ hadBadFigure: true }, reported({ tokens: 3 })]);
  expect(meter.read()).toMatchObject({ charged: { tokens: 3 }, hadBadFigure: true });
});

test("a scanner counts with what it has found when the meter is read", () => {
  const meter = meterOf(MODEL, "working", []);
  let found = {};
  meter.follow({ observedUsage: () => found });
  expect(meter.read().charged.tokens).toBe(20);
  found = FINAL;
  expect(meter.read().charged.tokens).toBe(15);
});

test.each([
  ["a model gave no output", MODEL, 0, true],
  ["a model gave some", MODEL, 1, false],
  ["none was asked for", modelQuote({ outputTokens: 0 }), 0, false],
  ["it comes in the background", modelQuote({ runsInBackground: true }), 0, false],
  ["no model was called", FLAT, 0, false],
])("whether an answer is empty when %s", (_, quote, outputTokensSeen, isEmpty) => {
  expect(meterOf(quote, "working", [{ outputTokensSeen }]).isEmpty).toBe(isEmpty);
});

test("a background response without a cap costs the model's largest output", () => {
  const meter = meterOf(modelQuote({ runsInBackground: true }), "working", []);
  expect(meter.read().charged).toEqual({ tokens: 128_020, spend: 1_280_020 });
});
