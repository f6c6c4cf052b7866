// `npm run tail`: prints the gateway's log from standard input, one line per event.
import { runTail } from "../../cli/tail/run.ts";

process.exitCode = await runTail(process.argv.slice(2));
