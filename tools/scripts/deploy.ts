// `npm run deploy`: checks the policy and the secrets, then calls `wrangler deploy`.
import { runDeploy } from "../../cli/deploy/run.ts";

process.exitCode = runDeploy(process.argv.slice(2));
