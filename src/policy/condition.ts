import type { Call, RequestMatch, Subject } from "../core/limits/descriptor.ts";
import { compilePathPattern, compilePattern, type Matcher } from "../lib/util/pattern.ts";

/** The facts by which a limit's `when` can pick callers, from the narrowest to the widest. */
export const CALLER_FACTS = ["key", "user", "team"] as const;
export type CallerFact = (typeof CALLER_FACTS)[number];

type Request = RequestMatch & Pick<Subject, CallerFact>;
type When = Partial<Record<keyof Request | "rpc" | "tool" | "model", readonly string[]>>;
export type Condition = (request: Request, call: Call) => boolean;

const compileMethodPattern = (pattern: string): Matcher => compilePattern(pattern.toUpperCase());

export function compileCondition(when: When): Condition {
  const tests: Condition[] = [];
  const add = (
    patterns: readonly string[] | undefined,
    read: (request: Request, call: Call) => string | undefined,
    compile: (pattern: string) => Matcher = compilePattern,
  ): void => {
    if (!patterns) return;
    const matchers = patterns.map(compile);
    tests.push((request, call) => {
      const value = read(request, call);
      return value !== undefined && matchers.some((matches) => matches(value));
    });
  };
  add(when.plan, ({ plan }) => plan);
  add(when.route, ({ route }) => route);
  add(when.path, ({ path }) => path, compilePathPattern);
  add(when.method, ({ method }) => method, compileMethodPattern);
  for (const fact of CALLER_FACTS) add(when[fact], (request) => request[fact]);
  add(when.rpc, (_, { rpc }) => rpc);
  add(when.tool, (_, { tool }) => tool);
  add(when.model, (_, { model }) => model);
  return (request, call) => tests.every((test) => test(request, call));
}
