import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  writeFileSync,
} from "node:fs";
import { dirname } from "node:path";

/** Builds may overlap, so the file appears whole or not at all. A watcher sees only real changes. */
export function writeIfChanged(file: string, text: string): void {
  if (existsSync(file) && readFileSync(file, "utf8") === text) return;
  mkdirSync(dirname(file), { recursive: true });
  const draft = `${file}.${process.pid}`;
  writeFileSync(draft, text);
  renameSync(draft, file);
}

/** A library's licence, as a comment that bundlers keep. */
export function licenceOf(library: string): string {
  const folder = `node_modules/${library}`;
  const file = readdirSync(folder).find((name) => name.startsWith("LICENSE"));
  return `/*! ${library}\n\n${readFileSync(`${folder}/${file}`, "utf8")}*/`;
}
