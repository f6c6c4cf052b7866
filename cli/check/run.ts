import type { Issue } from "../../src/policy/issue.ts";
import { findIssues, parsePolicy, type Bindings } from "../../src/policy/load.ts";
import { fail, flag, readOptions, word } from "../command.ts";
import { PLACEHOLDER, SECRETS_FILE } from "../project/dev-secrets.ts";
import { hostOf, POLICY_FILE, requirePolicy } from "../project/local-policy.ts";
import { localBindings, workerOf } from "../project/worker.ts";
import { escapeInvisible } from "../tail/text.ts";
import { countOf } from "../words.ts";
import { describePolicy } from "./describe.ts";
import { formatFinding, placeIssues, readDocument } from "./document.ts";
import { secretsIn, textsIn } from "./secret-uses.ts";
import { findSetupIssues } from "./setup.ts";
import { findWarnings } from "./warnings.ts";

const USAGE = `sluicegate check [file] [options]

Validates a policy (default: ${POLICY_FILE}) with the development secrets, says what each
plan and route does, and warns of likely mistakes. It exits with 1 if there is an error.

  --env NAME     use the variables and development secrets of this wrangler environment
  --middleware   the policy is a host app's, so its routes need no upstream
  --strict       exit with 1 for a warning too`;

const OPTIONS = { file: word, env: word, middleware: flag, strict: flag };

function findLocalWarnings(written: object, bindings: Bindings): Issue[] {
  const unfilled = textsIn(written).flatMap(({ path, text }) =>
    secretsIn(text)
      .filter((name) => bindings[name] === PLACEHOLDER)
      .map((name) => ({
        path,
        message: `${name} is a placeholder; put its value in ${SECRETS_FILE}`,
      })),
  );
  const replaced = {
    path: [],
    message: "is not used while the variable POLICY is set; unset that",
  };
  return bindings.POLICY === undefined ? unfilled : [replaced, ...unfilled];
}

export function runCheck(args: string[]): number {
  const options = readOptions(OPTIONS, USAGE, { args, operand: "file" });
  const { file = POLICY_FILE, middleware: isMiddleware } = options;
  const document = readDocument(file);
  const { written } = document;
  const worker = workerOf(file, options.env);
  const bindings = localBindings(worker);
  const host = hostOf(isMiddleware);

  const errors = placeIssues(document, "error", findIssues(written, bindings, host));
  if (errors.length > 0)
    fail([...errors, `${file} has ${countOf(errors.length, "error")}.`].join("\n"));

  const checked = {
    written,
    policy: requirePolicy(parsePolicy(written, bindings, host)),
    isMiddleware,
  };
  const warnings = [
    ...placeIssues(document, "warning", [
      ...findWarnings(checked),
      ...findLocalWarnings(written, bindings),
    ]),
    ...findSetupIssues(worker, written).map((issue) =>
      formatFinding(`${worker.configFile}`, "warning", issue),
    ),
  ];
  console.log(describePolicy(checked).map(escapeInvisible).join("\n"));
  for (const warning of warnings) console.error(warning);
  console.log(
    `${file} is valid${warnings.length > 0 ? `, with ${countOf(warnings.length, "warning")}` : ""}.`,
  );
  return options.strict && warnings.length > 0 ? 1 : 0;
}
