import type { Scenario } from "../scenario.ts";
import { fairness } from "./fairness.ts";
import { flood } from "./flood.ts";
import { halving } from "./halving.ts";
import { outage } from "./outage.ts";
import { overload } from "./overload.ts";
import { weights } from "./weights.ts";

export const SCENARIOS: readonly Scenario[] = [overload, flood, weights, fairness, halving, outage];
