import { join, relative } from "node:path";
import { parsePolicy } from "../../src/policy/load.ts";
import {
  formatFinding,
  placeIssues,
  readDocument,
  type PolicyDocument,
} from "../check/document.ts";
import { findSetupIssues } from "../check/setup.ts";
import { findWarnings } from "../check/warnings.ts";
import { fail } from "../command.ts";
import { readDevSecrets, type Variables } from "../project/dev-secrets.ts";
import { hostOf, POLICY_FILE, readPolicyVariable } from "../project/local-policy.ts";
import { chooseEnv, findConfig, readWorker, type Worker } from "../project/worker.ts";
import { countOf, indent, shellWord } from "../words.ts";
import { findExampleAddresses, findIpAddresses, findLocalAddresses } from "./addresses.ts";
import { readDeployOptions, type DeployOptions } from "./options.ts";
import {
  findCertainIssues,
  findReusedSecrets,
  findSecretsInVariables,
  findWrittenSecrets,
  neededSecrets,
  readSecretsFile,
  supposedBindings,
  type Release,
} from "./secrets.ts";
import { deploy, findWrangler, listSecrets } from "./wrangler.ts";

const OPTIONAL_SECRETS = {
  ADMIN_TOKEN: "the operator's routes",
  BILLING_TOKEN: "top-ups and invoices without the operator's token",
  METRICS_TOKEN: "scrapes of the metrics without the operator's token",
  SERVICE_TOKEN: "limits for other servers and proxies without the operator's token",
  KEY_SECRET: "API keys",
};

interface Deployment extends Release {
  readonly options: DeployOptions;
  readonly configFile: string;
  readonly worker: Worker;
  readonly document: PolicyDocument;
  /** From `--secrets-file`. */
  readonly uploaded: Variables;
}

function readDeployment(options: DeployOptions): Deployment {
  const configFile =
    options.configFile ??
    findConfig(".") ??
    fail(
      "There is no wrangler.toml or wrangler.jsonc. Run this in the project's folder, or write one with `sluicegate init`.",
    );
  const worker = readWorker(configFile, ".", chooseEnv(options.env));
  const uploaded = options.secretsFile === undefined ? {} : readSecretsFile(options.secretsFile);
  const known = { ...worker.vars, ...options.vars, ...worker.services, ...uploaded };
  const variable = readPolicyVariable(known);
  const document = variable
    ? { name: "POLICY", written: variable }
    : readDocument(options.policyFile ?? relative(".", join(worker.folder, POLICY_FILE)));
  const host = hostOf(options.isMiddleware);
  return {
    options,
    configFile,
    worker,
    document,
    uploaded,
    known,
    host,
    written: document.written,
  };
}

function findErrors(deployment: Deployment): string[] {
  const { options, configFile, worker, document, written, known, uploaded } = deployment;
  const errorsIn = (place: string, messages: string[]): string[] =>
    messages.map((message) => formatFinding(place, "error", message));
  const compatibility = { ...worker.compatibility, ...options.compatibility };
  const development = [undefined, worker.env].flatMap((env) =>
    Object.values(readDevSecrets(worker.folder, env)),
  );
  return [
    ...placeIssues(document, "error", [
      ...findCertainIssues(deployment),
      ...findLocalAddresses(written, known),
      ...findIpAddresses(written, known),
      ...findWrittenSecrets(written),
    ]),
    ...errorsIn(configFile, [
      ...findSetupIssues({ ...worker, compatibility }, written),
      ...findSecretsInVariables(written, worker.vars),
    ]),
    ...errorsIn("--var", findSecretsInVariables(written, options.vars)),
    ...errorsIn(options.secretsFile ?? "", findReusedSecrets(written, uploaded, development)),
  ];
}

function warn(deployment: Deployment): void {
  const { options, document, written, known, host } = deployment;
  const parsed = parsePolicy(written, supposedBindings(deployment), host);
  const warnings =
    "policy" in parsed
      ? findWarnings({ written, policy: parsed.policy, isMiddleware: options.isMiddleware })
      : [{ path: [], message: "has a rate or a name in a secret, so it was checked only in part" }];
  const issues = [...warnings, ...findExampleAddresses(written, known)];
  for (const line of placeIssues(document, "warning", issues)) console.error(line);
}

function putCommand({ options }: Deployment, name: string): string {
  return ["npx wrangler secret put", ...[name, ...options.whichWorker].map(shellWord)].join(" ");
}

function reportNeededSecrets(deployment: Deployment): void {
  const commands = neededSecrets(deployment).map((name) => indent(putCommand(deployment, name)));
  if (commands.length === 0) return;
  console.log(
    ["A dry run does not ask which secrets are set. The Worker needs these:", ...commands].join(
      "\n",
    ),
  );
}

function requireSecrets(deployment: Deployment, wrangler: string): void {
  const listed = listSecrets(wrangler, deployment.options.whichWorker);
  const isSet = (name: string): boolean =>
    name in deployment.known || (listed ?? []).includes(name);
  const missing = neededSecrets(deployment).filter((name) => !isSet(name));
  for (const [name, feature] of Object.entries(OPTIONAL_SECRETS)) {
    if (isSet(name) || missing.includes(name)) continue;
    console.log(
      `Without ${name}, ${feature} are off. To turn them on: ${putCommand(deployment, name)}`,
    );
  }
  if (listed?.includes("POLICY")) {
    console.error(
      `The Worker's secret POLICY replaces ${deployment.document.name}, and could not be checked.`,
    );
  }
  if (missing.length === 0) return;
  fail(
    [
      `Nothing was deployed, as the Worker lacks ${countOf(missing.length, "secret")}. Set each, and deploy again:`,
      ...missing.map((name) => indent(putCommand(deployment, name))),
      ...(listed
        ? []
        : ["The Worker does not exist yet. The first of these commands offers to create it."]),
      "Use new values, not the development ones. `openssl rand -hex 32` makes one.",
    ].join("\n"),
  );
}

export function runDeploy(args: string[]): number {
  const options = readDeployOptions(args);
  const deployment = readDeployment(options);
  const errors = findErrors(deployment);
  if (errors.length > 0)
    fail(
      [...errors, `Nothing was deployed, because of ${countOf(errors.length, "error")}.`].join(
        "\n",
      ),
    );
  warn(deployment);

  const wrangler = findWrangler(deployment.worker.folder);
  if (options.isDryRun) reportNeededSecrets(deployment);
  else requireSecrets(deployment, wrangler);
  return deploy(wrangler, options.deployArgs);
}
