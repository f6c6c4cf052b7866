// `npm run token`: prints a JWT that the local gateway accepts, and nothing else.
import { runToken } from "../../cli/token.ts";
import { ensureDevSecrets } from "./lib/secrets.ts";

ensureDevSecrets();
process.exitCode = await runToken(process.argv.slice(2));
