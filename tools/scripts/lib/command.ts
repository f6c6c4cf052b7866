import { mkdtempSync, rmSync } from "node:fs";
import { constants, tmpdir } from "node:os";
import { join } from "node:path";

export { fail, flag, readOptions } from "../../../cli/command.ts";

const PARENT_POLL_MS = 1000;
const finalSteps: (() => Promise<void>)[] = [];

/** Ends the command, and with it whatever it started, on a signal or when its parent is gone. */
export function exitWhenInterrupted(): void {
  // Node skips `exit` listeners when a signal ends it, and those stop workerd and remove files.
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
    process.on(signal, () => process.exit(128 + constants.signals[signal]));
  }
  // A signal sent to npm alone ends the shell between us, and never gets here.
  const parent = process.ppid;
  setInterval(() => process.ppid !== parent && void finish(), PARENT_POLL_MS).unref();
}

/** Adds a step to wait for when the parent is gone, since the children then got no signal. */
export function beforeFinish(step: () => Promise<void>): void {
  finalSteps.push(step);
}

async function finish(): Promise<never> {
  for (const step of finalSteps.splice(0)) await step();
  process.exit(1);
}

/** A new folder that is removed when the command ends. */
export function temporaryFolder(parent = tmpdir()): string {
  const folder = mkdtempSync(join(parent, "sluicegate-"));
  process.on("exit", () => rmSync(folder, { recursive: true, force: true, maxRetries: 3 }));
  return folder;
}
