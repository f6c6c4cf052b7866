export type Path = readonly PropertyKey[];

/** One thing that is wrong with a policy. The message goes on to say how to put it right. */
export interface Issue {
  readonly path: Path;
  readonly message: string;
}

/** Formats a path, as in `plans.free.limits.rate`, `routes[2].path`, `tenants."trial-*"`. */
export function formatPath(path: Path): string {
  const steps = path.map((step) => {
    if (typeof step === "number") return `[${step}]`;
    return /^[\w-]+$/.test(String(step)) ? `.${String(step)}` : `.${JSON.stringify(String(step))}`;
  });
  return steps.join("").replace(/^\./, "") || "policy";
}

export function formatIssue({ path, message }: Issue): string {
  return `${formatPath(path)}: ${message}`;
}

/** Lists choices as "a, b or c". */
export function listChoices(choices: readonly string[]): string {
  return choices.length < 2
    ? choices.join("")
    : `${choices.slice(0, -1).join(", ")} or ${choices.at(-1)}`;
}
