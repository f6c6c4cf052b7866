// `npm run check`: validates the policy, and says what it does.
import { runCheck } from "../../cli/check/run.ts";

process.exitCode = runCheck(process.argv.slice(2));
