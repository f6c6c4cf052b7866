import type { JSX } from "preact";
import { Budgets } from "../limits/budgets.tsx";
import { Limits } from "../limits/limits.tsx";
import { Traffic } from "../usage/traffic.tsx";
import type { Scope } from "./scope.ts";

export function Overview(scope: Scope): JSX.Element {
  const { limits, manager } = scope.summary;
  const budgets = <Budgets limits={limits} />;
  return (
    <>
      <Limits {...scope} />
      {manager ? <Traffic base={scope.base}>{budgets}</Traffic> : budgets}
    </>
  );
}
