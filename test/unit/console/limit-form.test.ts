import fc from "fast-check";
import { expect, test } from "vitest";
import { definitionFrom, draftOf, isUnchanged } from "../../../src/console/limits/draft.ts";
import { budgetName } from "../../../src/console/teams/budget-name.ts";
import { ALGORITHM_NAMES } from "../../../src/core/limits/algorithms/counter.ts";
import { COUNT_METERS, RATE_METERS } from "../../../src/core/limits/limit.ts";
import { NAME } from "../../../src/policy/fields.ts";
import { compileLimit } from "../../../src/policy/plans.ts";
import { limit as limitSchema } from "../../../src/policy/schema/plans.ts";
import { writeLimit } from "../../../src/policy/write-limit.ts";
import "../support/seed.ts";

const RUNS = { numRuns: 500 };
const { shape } = limitSchema.def.getter();
const oneOrMany = (item) => fc.oneof(item, fc.array(item, { minLength: 1, maxLength: 3 }));
const some = (keys) => fc.record(keys, { requiredKeys: [], noNullPrototype: true });

const count = fc.oneof(fc.nat(1e9).map(String), fc.constantFrom("0", "1_500", "1.5k", "2M"));
const money = fc.oneof(
  fc
    .tuple(fc.nat(3_999_999), fc.nat(999_999_999))
    .map(([whole, nanos]) => `${whole}.${String(nanos).padStart(9, "0")}`),
  fc.constantFrom("0", "$0.25", "1.2340", "0.000000001", "4M"),
);
const period = fc.constantFrom(
  ..."s 250ms 1.5s min 90min h 24h day 7day 30day 60day month 3mo total".split(" "),
);
const pattern = fc.constantFrom("a", "/v1/*", "a,b", "a, b", " spaced ", "Київ", "line\nbreak");
const conditions = Object.keys(shape.when.def.innerType.shape);

const OPTIONS = {
  algorithm: fc.constantFrom(...ALGORITHM_NAMES),
  burst: fc.constantFrom(1, 100, 1500, 1e12, 0.125, 1e-9, 3_999_999.123_456_78),
  wait: fc.constantFrom("0s", "1ms", "1.5s", "10s", "10min"),
  per: oneOrMany(
    fc.constantFrom("tenant", "user", "team", "key", "session", "ip", "tool", "model"),
  ),
  when: some(Object.fromEntries(conditions.map((fact) => [fact, oneOrMany(pattern)]))),
  mode: fc.constantFrom("enforce", "shadow"),
  overflow: fc.constant("credit"),
};
const meters = fc.oneof(
  ...RATE_METERS.map((meter) =>
    fc.tuple(meter === "spend" ? money : count, period).map((it) => ({ [meter]: it.join("/") })),
  ),
  ...COUNT_METERS.map((meter) => fc.nat(1e9).map((slots) => ({ [meter]: slots }))),
);
const isValid = (written) => limitSchema.safeParse(written).success;
/** Takes each drawn option that goes with those before it, so that rare pairs are not thrown away. */
const limits: fc.Arbitrary<Record<string, object>> = fc
  .tuple(meters, some(OPTIONS))
  .map(([meter, options]) =>
    Object.entries(options).reduce(
      (written, [key, value]) => [{ ...written, [key]: value }].find(isValid) ?? written,
      meter,
    ),
  );

const overTheWire = (value) => JSON.parse(JSON.stringify(value));
const compiled = (written) => compileLimit("cap", limitSchema.parse(written));
const saved = (initial, change = {}) =>
  overTheWire(definitionFrom({ ...draftOf(initial), ...change }, initial));

test("the drawn limits have every key that a limit can have", () => {
  const drawn = new Set(fc.sample(limits, RUNS).flatMap(Object.keys));
  expect(drawn).toEqual(new Set(Object.keys(shape)));
});

test("a written limit leaves the form as it came", () => {
  const property = fc.property(limits, (written) => {
    expect(saved(written)).toEqual(written);
    expect(isUnchanged(draftOf(written), written)).toBe(true);
  });
  fc.assert(property, RUNS);
});

test("a plan's limit means the same after the API has spelled it out and the form has saved it", () => {
  const meaningOf = (written) => overTheWire(compiled(written));
  const property = fc.property(limits, (written) => {
    const spelledOut = overTheWire(writeLimit(compiled(written)));
    expect(meaningOf(saved(spelledOut))).toEqual(meaningOf(written));
  });
  fc.assert(property, RUNS);
});

test("a change to one condition leaves every other key as it was", () => {
  const property = fc.property(limits, (written) => {
    const change = { when: { ...draftOf(written).when, tool: "x, y" } };
    const when = { ...written.when, tool: ["x", "y"] };
    expect(saved(written, change)).toEqual({ ...written, when });
    expect(isUnchanged({ ...draftOf(written), ...change }, written)).toBe(false);
  });
  fc.assert(property, RUNS);
});

test.each([
  ["240/min", { amount: "5/min" }, undefined],
  ["240/min", { amount: "5/day" }, undefined],
  ["240/min", { amount: "0/min" }, undefined],
  ["240/min", { amount: "5/total" }, undefined],
  ["240/min", { amount: "120/min" }, 100],
  ["240/min", { amount: "600/min" }, 100],
  ["10/s", { amount: "9/s" }, 90],
  ["10/s", { amount: "20/s" }, 100],
  ["240/min", { amount: "5/min", burst: "100" }, 100],
  ["240/min", { burst: "" }, undefined],
  ["240/min", { meter: "spend" }, undefined],
  ["240/min", { algorithm: "sliding-window" }, undefined],
])("%s with a burst of 100, changed by %j, has the burst %s", (requests, change, burst) => {
  const definition = saved({ requests, burst: 100 }, change);
  expect(definition.burst).toBe(burst);
  expect(isValid(definition)).toBe(true);
});

test("a budget's name is valid, and no two callers share one", () => {
  const callers = ["ann", "a b", "a-b", "a/b", "Київ", "Львів", "x".repeat(99), "x".repeat(98)];
  const names = callers.map((caller) => budgetName("user", caller));
  expect(names[0]).toBe("user-ann");
  expect(names.filter((name) => NAME.test(name))).toEqual(names);
  expect(new Set(names).size).toBe(callers.length);
});
