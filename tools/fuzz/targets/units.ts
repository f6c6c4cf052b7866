import assert from "node:assert/strict";
import {
  parseBytes,
  parseDurationMs,
  parseRate,
  parseSpendRate,
  UnitError,
} from "../../../src/policy/units.ts";
import * as reference from "../references/units.ts";
import type { Target } from "../target.ts";

/** The parser agrees with the reference, refuses only with advice, and reads its own result back. */
function checkParser<Value>(
  text: string,
  parse: (text: string) => Value,
  expected: Value | undefined,
  write: (value: Value) => string,
): void {
  if (expected === undefined) return assert.throws(() => parse(text), UnitError);
  assert.deepEqual(parse(text), expected);
  assert.deepEqual(parse(write(expected)), expected);
}

function writePeriod({ ms, months }: reference.Rate["period"]): string {
  if (ms === 0) return "total";
  return months === undefined ? `${ms}ms` : `${months}mo`;
}

const writeNanos = (nanos: number): string =>
  String(nanos)
    .padStart(10, "0")
    .replace(/\d{9}$/, ".$&");

export const target: Target = {
  seeds: [
    "500ms",
    "1.5 s",
    "256KiB",
    "8 MB",
    "30/s",
    "1_500 / 10min",
    "1.5k/day",
    "2M/3 months",
    "$0.25/h",
    "€5/total",
  ],
  words:
    "millisecond sec secs seconds minutes hr hours d mo m b bytes kb gb mib gib K 120 _000 .000".split(
      " ",
    ),
  check(input) {
    const text = input.toString();
    checkParser(text, parseDurationMs, reference.durationMs(text), (ms) => `${ms}ms`);
    checkParser(text, parseBytes, reference.bytes(text), String);
    checkParser(
      text,
      parseRate,
      reference.rate(text),
      (it) => `${it.amount}/${writePeriod(it.period)}`,
    );
    checkParser(
      text,
      parseSpendRate,
      reference.spendRate(text),
      (it) => `${writeNanos(it.amount)}/${writePeriod(it.period)}`,
    );
  },
};
