import { expect, test } from "vitest";
import { grantsManager } from "../../../src/auth/manager.ts";

const MANAGE = "sluice:manage";
const roles = [MANAGE];

test.for([
  [{ scope: `read ${MANAGE}` }, true],
  [{ scp: `read ${MANAGE}` }, true],
  [{ scope: "read", scp: roles }, true],
  [{ roles }, true],
  [{ roles: MANAGE }, true],
  [{ permissions: roles }, true],
  [{ "cognito:groups": roles }, true],
  [{ scope: `https://gate.test/${MANAGE}` }, true],
  [{ realm_access: { roles } }, true],
  [{ resource_access: { "https://gate.test": { roles } } }, true],
  [{ resource_access: { other: { roles } }, azp: "other" }, false],
  [{ scope: `https://other.test/${MANAGE}` }, false],
  [{ scope: `${MANAGE}r x${MANAGE}` }, false],
  [{ roles: `not ${MANAGE}` }, false],
  [{ groups: roles }, false],
  [{ scp: 7, roles: null, realm_access: "x", resource_access: [] }, false],
])("%j makes a manager: %s", ([payload, expected]) => {
  expect(grantsManager(payload, { audience: ["https://gate.test"], manager: MANAGE })).toBe(
    expected,
  );
});

test.for([
  [MANAGE, `api/${MANAGE}`, true],
  ["admin", "billing/admin", false],
  ["api/admin", "api/admin", true],
])("without an audience, %s is granted by the scope %s: %s", ([manager, scope, expected]) => {
  expect(grantsManager({ scope }, { audience: false, manager })).toBe(expected);
});
