import fc from "fast-check";
import { expect, test } from "vitest";
import {
  ANCESTORS_MAX,
  descendantsOf,
  orphansOf,
} from "../../../../src/state/tenant/key-lineage.ts";

const keyOf = (id, maker) => ({
  id: `${id}`,
  createdBy: maker === undefined ? "user:ann" : `key:${maker}`,
});
const idsOf = (keys) => keys.map(({ id }) => id);

function without(keys, ids) {
  const orphans = orphansOf(ids, keys);
  return keys
    .filter(({ id }) => !ids.includes(id))
    .map((key) => orphans.find(({ id }) => id === key.id) ?? key);
}

test("a key's descendants are found whichever keys were revoked, and in whatever groups", () => {
  const picks = fc.array(fc.nat(), { minLength: 1, maxLength: 20 });
  fc.assert(
    fc.property(picks, fc.array(picks, { maxLength: 3 }), (choices, removals) => {
      const makers = choices.map((choice, id) => (id === 0 ? undefined : choice % id));
      const cameOf = (id, root) => makers[id] === root || (id > 0 && cameOf(makers[id], root));
      const keys = removals.reduce(
        (left, group) =>
          without(
            left,
            group.slice(0, 4).map((it) => `${it % makers.length}`),
          ),
        makers.map((maker, id) => keyOf(id, maker)),
      );
      for (const root of makers.keys()) {
        const expected = keys.filter(({ id }) => cameOf(Number(id), root));
        expect(idsOf(descendantsOf(`${root}`, keys, []))).toEqual(idsOf(expected));
      }
    }),
  );
});

test("a thousand rotations neither hide a key from the first nor make its record grow", () => {
  let keys = [keyOf(0), keyOf(1, 0)];
  for (let id = 2; id <= 1000; id++) keys = without([...keys, keyOf(id, id - 1)], [`${id - 1}`]);
  expect(idsOf(descendantsOf("0", keys, []))).toEqual(["1000"]);
  expect(keys[1].ancestors).toHaveLength(ANCESTORS_MAX);
});

test("the audit log bridges a key that was revoked without leaving its line behind", () => {
  const audit = [{ action: "key.create", actor: "key:leaked", target: "middle" }];
  expect(idsOf(descendantsOf("leaked", [keyOf("grandchild", "middle")], audit))).toEqual([
    "grandchild",
  ]);
});
